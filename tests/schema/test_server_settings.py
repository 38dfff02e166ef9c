"""A server, a database or a role may have settings other than PostgreSQL's defaults."""

import asyncio
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from ledgerfold.indexer.contracts import Contracts
from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel import builds
from ledgerfold.schema.database import Database, is_passing
from ledgerfold.schema.migrate import migrate, migrations
from ledgerfold.schema.tasks import all_of, background
from tests.indexing import until
from tests.readmodel.tally import tally


def database_with(url, **settings):
    options = " ".join(f"-c {name}={value}" for name, value in settings.items())
    return Database(make_conninfo(url, options=options))


async def test_values_come_back_unchanged_whatever_the_formats(database_url):
    values = (datetime(2025, 2, 1, tzinfo=UTC), timedelta(days=1, seconds=4), 0.1 + 0.2)
    formats = {"DateStyle": "German", "IntervalStyle": "iso_8601", "extra_float_digits": 0, "bytea_output": "escape"}
    async with database_with(database_url, **formats, standard_conforming_strings="off") as database:
        assert await database.rows("select %s, %s, %s", values) == [values]
        assert await database.rows(r"select 'a\n', to_json(%s)", [b"a"]) == [(r"a\n", r"\x61")]


async def test_two_processes_migrate_at_once_whatever_the_default_isolation(database_url):
    async with database_with(database_url, default_transaction_isolation="serializable") as database:
        async with await database.connect() as one, await database.connect() as other:
            assert sorted(await all_of(migrate(one), migrate(other))) == [[], list(migrations())]
        assert await database.rows("show transaction_isolation") == [("read committed",)]


async def test_an_idle_connection_stays_usable(database_url):
    async with database_with(database_url, idle_session_timeout=200) as database:
        backend = await database.rows("select pg_backend_pid()")
        await asyncio.sleep(0.4)
        assert await database.rows("select pid from pg_stat_activity where pid = %s", backend[0]) == backend


async def test_a_timeout_on_a_lock_or_an_idle_transaction_is_a_failure_that_passes(database):
    async def is_ended():
        return not await database.rows("select 1 from pg_stat_activity where pid = %s", [idle.info.backend_pid])

    async with database_with(database.conninfo, lock_timeout=20) as hasty, database.transaction() as blocker:
        await blocker.execute("lock ledgerfold.leases")
        with pytest.raises(psycopg.errors.LockNotAvailable) as locked:
            await hasty.rows("table ledgerfold.leases")
    async with await database.connect() as idle:
        await idle.execute("set idle_in_transaction_session_timeout = 1; begin")
        await until(is_ended)
        with pytest.raises(psycopg.Error) as ended:  # libpq gives the server's reason only if it reads that first
            await idle.execute("select")
    assert all(map(is_passing, [locked.value, ended.value, psycopg.errors.IdleInTransactionSessionTimeout()]))
    assert not is_passing(psycopg.errors.DiskFull())


async def test_a_statement_timeout_does_not_cut_the_indexing_of_a_build_short(database):
    build = await builds.create_build(database, tally())
    waited = "select 1 from pg_locks where not granted and waitstart < now() - interval '0.6 s'"
    async with database_with(database.conninfo, statement_timeout=400) as hasty, await database.connect() as blocker:
        await blocker.execute(f"begin; lock {build.name_of(build.tables[0]).as_string()}")
        async with background(builds.create_indexes(hasty, build)) as indexing:
            await until(lambda: indexing.done() or database.rows(waited))
            await blocker.rollback()
            await indexing
    assert await database.rows("select count(*) from pg_indexes where indexname = 'counters 0'") == [(1,)]


async def test_a_contract_number_is_on_disk_before_it_is_remembered(database):
    async with database_with(database.conninfo, synchronous_commit="off") as hasty:
        for number in range(5):
            [(before,)] = await hasty.rows("select pg_current_wal_insert_lsn()::text")
            await Contracts(hasty).register([xdr.contract(number)])
            assert await hasty.rows("select pg_current_wal_flush_lsn() > %s::pg_lsn", [before]) == [(True,)]
