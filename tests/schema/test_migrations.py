import asyncio

import psycopg
import pytest

from ledgerfold.schema.database import Database
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.migrate import migrate, migrations


async def migrated(database):
    async with await database.connect() as connection:
        return await migrate(connection)


async def test_racing_migrations_apply_each_file_once(database_url):
    database = Database(database_url)
    applied = await asyncio.gather(*(migrated(database) for _ in range(5)))
    assert sorted(applied) == [[], [], [], [], list(migrations())]


async def test_a_database_of_a_newer_release_is_refused(database):
    await database.rows("insert into ledgerfold.migrations (name) values ('9999_future')")
    with pytest.raises(LedgerfoldError, match=r"newer release.*9999_future"):
        await migrated(database)


async def test_postgres_refuses_to_change_the_log(database):
    columns = {"events": "value", "postings": "term", "contracts": "address", "pages": "source", "epochs": "cut"}
    for table, column in columns.items():
        name = f"ledgerfold.{table}"
        for change in (f"update {name} set {column} = {column}", f"delete from {name}", f"truncate {name} cascade"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege, match="append-only"):
                await database.rows(change)
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="append-only"):
        await database.rows("delete from ledgerfold.log")
