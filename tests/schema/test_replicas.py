"""Which server answers a read, and what a process does when the server behind its URL changes."""

import asyncio
import os
import signal
from contextlib import asynccontextmanager
from types import SimpleNamespace

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from structlog.testing import capture_logs

from ledgerfold.schema import database as databases
from ledgerfold.schema import replicas
from ledgerfold.schema.database import Database, Replaced, is_passing
from ledgerfold.schema.replicas import ReplicaReads
from ledgerfold.schema.tasks import background
from tests.indexing import until
from tests.processes import Commands
from tests.replication import servers

pytestmark = pytest.mark.xdist_group("replicas")


@pytest.fixture(scope="module")
def start():
    with servers() as start:
        yield start


@pytest.fixture(scope="module")
def primary(start):
    primary = start()
    primary.sql("create table counter as select 0 as n", "create role reader login", "grant all on counter to reader")
    with Commands(DATABASE_URL=primary.conninfo) as ledgerfold:
        assert ledgerfold.run("migrate", "--api-role", "reader").code == 0
    return primary


@pytest.fixture(scope="module")
def replica(start, primary):
    return start(replica_of=primary)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """So that a busy machine does not decide who answers."""
    monkeypatch.setattr(replicas, "LAG_PATIENCE", 1)
    monkeypatch.setattr(replicas, "ANSWER_PATIENCE", 3)
    monkeypatch.setattr(replicas, "_RETRY_EVERY", 0.02)


class Reads(ReplicaReads):
    async def who_shows_a_write(self):
        [(written,)] = await self._primary.rows("update counter set n = n + 1 returning n")
        await self.advance()
        [(shown, by_replica)] = await self.rows("select n, pg_is_in_recovery() from counter")
        assert shown == written
        return "replica" if by_replica else "primary"

    async def until_reason(self):
        [first, *_] = await until(lambda: [line for line in self.log if line.get("action") == "replica_unfit"])
        return first["reason"]


@asynccontextmanager
async def reading(primary, url, *, fit=True):
    async with Database(primary.conninfo) as database:
        reads = Reads(database, url, size=1, timeout=None)
        await reads.advance()
        with capture_logs() as reads.log:
            async with background(reads.watch()):
                await until(lambda: reads.is_fit or not fit)
                yield reads


async def test_a_replica_answers_with_each_write_and_a_paused_one_is_left_out_until_it_catches_up(primary, replica):
    async with reading(primary, replica.conninfo) as reads:
        assert [await reads.who_shows_a_write() for _ in range(20)] == ["replica"] * 20
        replica.pause()
        assert [await reads.who_shows_a_write() for _ in range(3)] == ["primary"] * 3
        replica.resume()
        assert await reads.until_reason() == "it lags behind the primary"
        await until(lambda: reads.is_fit)
        assert await reads.who_shows_a_write() == "replica"
        assert reads.answered == {"replica": 21, "primary": 3}


async def test_an_asynchronous_commit_is_waited_for(primary, replica):
    hasty = SimpleNamespace(conninfo=make_conninfo(primary.conninfo, options="-c synchronous_commit=off"))
    async with reading(hasty, replica.conninfo) as reads:
        assert "replica" in [await reads.who_shows_a_write() for _ in range(3)]


async def test_a_read_that_recovery_cancels_is_answered_by_the_primary(primary, replica):
    replica.sql("alter system set max_standby_streaming_delay = 0", "select pg_reload_conf()")
    slow = "select pg_is_in_recovery() from counter, pg_sleep(case when pg_is_in_recovery() then 60 else 0 end)"
    async with reading(primary, replica.conninfo) as reads, background(reads.rows(slow)) as answer:
        await until(lambda: replica.sql("select count(*) from pg_stat_activity where wait_event = 'PgSleep'"))
        primary.sql("alter table counter add column more int")
        assert await answer == [(False,)]
        assert "conflict with recovery" in await reads.until_reason()


async def test_a_query_that_is_wrong_is_not_held_against_the_replica(primary, replica):
    async with reading(primary, replica.conninfo) as reads:
        with pytest.raises(psycopg.errors.DivisionByZero):
            await reads.rows("select 1 / 0")
        assert await reads.who_shows_a_write() == "replica"


async def test_a_frozen_or_stopped_replica_fails_no_read(primary, replica):
    async with reading(primary, replica.conninfo) as reads:
        [(backend,)] = await reads.rows("select pg_backend_pid()")
        os.kill(backend, signal.SIGSTOP)
        try:
            assert await reads.who_shows_a_write() == "primary"
        finally:
            os.kill(backend, signal.SIGCONT)
        await until(lambda: reads.is_fit)
        await asyncio.to_thread(replica.stop)
        assert await reads.who_shows_a_write() == "primary"
        await asyncio.to_thread(replica.start)
        await until(lambda: reads.is_fit)


async def test_another_database_is_never_read(primary, replica):
    async with reading(primary, make_conninfo(replica.conninfo, dbname="template1"), fit=False) as reads:
        assert "names the database template1" in await reads.until_reason()
        assert await reads.who_shows_a_write() == "primary"


async def test_the_api_role_needs_no_grant_of_its_own_while_the_owner_may_see_the_timeline(primary, replica):
    give_to = "alter function ledgerfold.followed_timeline owner to "
    async with reading(primary, make_conninfo(replica.conninfo, user="reader")) as reads:
        assert await reads.who_shows_a_write() == "replica"
        primary.sql("create role plain", give_to + "plain")
        try:
            replica.catch_up_with(primary)
            assert await reads.who_shows_a_write() == "primary"
            assert "needs pg_read_all_stats" in await reads.until_reason()
            primary.sql("grant pg_read_all_stats to plain")
            await until(lambda: reads.is_fit)
        finally:
            primary.sql(give_to + "current_user")


async def test_another_cluster_is_never_read(primary, postgres):
    async with reading(primary, postgres, fit=False) as reads:
        assert "names another cluster" in await reads.until_reason()
        assert await reads.who_shows_a_write() == "primary"


async def test_a_replica_that_is_further_along_on_an_abandoned_timeline_is_never_read(start, primary, replica):
    promoted = start(replica_of=primary)
    promoted.promote()
    primary.sql("create table ballast as select generate_series(1, 100000)")
    replica.catch_up_with(primary)
    async with reading(promoted, replica.conninfo, fit=False) as reads:
        assert await reads.until_reason() == "it is on timeline 1, and the primary on 2"
        assert await reads.who_shows_a_write() == "primary"


async def test_a_write_to_a_standby_is_a_failure_that_passes(replica):
    async with Database(replica.conninfo) as database:
        with pytest.raises(psycopg.OperationalError, match="read-only") as refused:
            await database.rows("update counter set n = 0")
    assert is_passing(refused.value)


async def test_a_transaction_notices_another_history_on_a_connection_that_a_pooler_kept(database, monkeypatch):
    monkeypatch.setattr(databases, "HISTORY", "'another 00000001 5'")
    with pytest.raises(Replaced):
        async with database.transaction():
            pytest.fail("it began")
    with pytest.raises(Replaced):
        await database.rows("select")
