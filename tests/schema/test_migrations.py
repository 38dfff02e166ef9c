import asyncio

import click
import psycopg
import pytest

from ledgerfold.schema.database import Database
from ledgerfold.schema.migrate import migrate, migrations
from ledgerfold.scripts import commands
from tests.api.serving import TOKEN
from tests.processes import Commands
from tests.schema.dumps import DECLARATION, catalog, restore, rows

FROM_THE_FUTURE = "insert into ledgerfold.migrations (name) values ('9999_future')"
REFUSAL = "made by a newer release of Ledgerfold (it has migration 9999_future). Upgrade Ledgerfold"
# `embedded` runs only PostgreSQL's own programs, so that a backup can always be made.
WITHOUT_OUR_TABLES = {"demo", "embedded", "init", "risk alert-test", "risk score"}


async def migrated(database):
    async with await database.connect() as connection:
        return await migrate(connection)


async def test_racing_migrations_apply_each_file_once(database_url):
    database = Database(database_url)
    applied = await asyncio.gather(*(migrated(database) for _ in range(5)))
    assert sorted(applied) == [[], [], [], [], list(migrations())]


def test_the_migrations_add_up_to_the_declared_schema(database, database_url, other_url):
    restore(other_url, DECLARATION)
    assert catalog(database_url) == catalog(other_url), "Run `python -m tests.schema.declare`, and review the change."


def names_in(group):
    for name, command in group.commands.items():
        yield from (f"{name} {each}" for each in names_in(command)) if isinstance(command, click.Group) else [name]


@pytest.mark.parametrize("command", sorted({*names_in(commands.ledgerfold), "risk run --once"} - WITHOUT_OUR_TABLES))
def test_a_database_of_a_newer_release_is_refused(database, database_url, command):
    rows(database_url, FROM_THE_FUTURE)
    arguments = {"export": ["log.jsonl"], "import-ourdao": [database_url]}.get(command, [])
    with Commands(DATABASE_URL=database_url, CONTRACT_ID=TOKEN) as ledgerfold:
        nowhere = ledgerfold.variables["SOROBAN_RPC_URL"]
        done = ledgerfold.run(*command.split(), *arguments, RISK_RPC_URL=nowhere, RISK_HORIZON_URL=nowhere)
        assert (done.code, REFUSAL in done.stderr, "Traceback" in done.stderr) == (1, True, False), done.stderr


def test_running_processes_stop_when_a_newer_release_migrates(database_url, node):
    with Commands(DATABASE_URL=database_url, SOROBAN_RPC_URL=node.url) as ledgerfold:
        running = [ledgerfold.start("api"), ledgerfold.start("worker", "--watch", "all")]
        running[0].until(lambda: (ledgerfold.get("/ready") or {}).get("indexer") == "ok")
        rows(database_url, FROM_THE_FUTURE)
        assert [(each.wait(), REFUSAL in each.stderr) for each in running] == [(1, True)] * 2


async def test_postgres_refuses_to_change_the_log(database):
    columns = {"events": "value", "postings": "term", "contracts": "address", "pages": "source", "epochs": "cut"}
    for table, column in columns.items():
        name = f"ledgerfold.{table}"
        for change in (f"update {name} set {column} = {column}", f"delete from {name}", f"truncate {name} cascade"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege, match="append-only"):
                await database.rows(change)
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="append-only"):
        await database.rows("delete from ledgerfold.log")
