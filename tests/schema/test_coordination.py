import asyncio
from contextlib import AsyncExitStack
from functools import partial

import pytest

from ledgerfold.schema import leases, tasks
from ledgerfold.schema.backoff import Backoff
from ledgerfold.schema.database import Database
from ledgerfold.schema.leases import Lease, Share, held_jobs
from ledgerfold.schema.signals import Signals, notify
from ledgerfold.schema.tasks import background, first_of
from tests.indexing import until


@pytest.fixture
def working(monkeypatch):
    monkeypatch.setattr(leases, "RENEW_EVERY", 0.02)
    monkeypatch.setattr(leases, "_ASK_EVERY", 0.01)
    return []


def holding(database, working, name):
    async def work():
        working.append(name)
        try:
            await asyncio.Event().wait()
        finally:
            working.remove(name)

    return background(Lease(database, "job").run(work))


async def test_a_lease_passes_on_when_its_holder_stops(database, working):
    async def expiry():
        return await database.rows("select expires_at from ledgerfold.leases")

    async with holding(database, working, "first") as first:
        await until(lambda: working)
        async with holding(database, working, "second"):
            renewals = set()
            while len(renewals) < 4:
                renewals.update(await expiry())
            assert (working, await held_jobs(database)) == (["first"], ["job"])
            first.cancel()
            await until(lambda: working == ["second"])
    assert await held_jobs(database) == []


async def test_work_stops_when_its_lease_is_taken_and_resumes_when_that_expires(database, working):
    async with holding(database, working, "ours"):
        await until(lambda: working)
        await database.rows("update ledgerfold.leases set holder = gen_random_uuid(), expires_at = 'infinity'")
        await until(lambda: not working)
        await database.rows("update ledgerfold.leases set expires_at = now()")
        assert await until(lambda: working) == ["ours"]


async def test_jobs_spread_evenly_and_then_stay_and_a_pinned_one_does_not_move(database, working):
    async def worker(name):
        async def work(job):
            working.append((name, job))
            await asyncio.Event().wait()

        share = Share()
        await first_of(
            *(
                Lease(database, job, share, movable=True, pinned_by=f"pin {job}").run(partial(work, job))
                for job in "abcde"
            )
        )

    async def renewed(times):
        renewals = set()
        while len(renewals) < times:
            renewals.update(await database.rows("select expires_at from ledgerfold.leases where job = 'a'"))

    pin = "insert into ledgerfold.leases values ('pin ' || %s, gen_random_uuid(), 'infinity')"
    for job in "abcd":
        await database.rows(pin, [job])
    async with background(worker("first")):
        await until(lambda: len(working) == 5)
        async with background(worker("second")):
            await until(lambda: len(working) > 5)
            await renewed(5)
            assert working[5:] == [("second", "e")]
            await database.rows("delete from ledgerfold.leases where job like 'pin%'")
            await until(lambda: len(working) > 6)
            await renewed(5)
            assert [name for name, _ in working[5:]] == ["second", "second"]


async def test_signals_survive_a_killed_listener(database):
    async def listeners():
        return await database.rows(
            """select pid from pg_stat_activity
               where (datname, query, state) = (current_database(), 'listen ledgerfold', 'idle')"""
        )

    async with Signals(database, poll_interval=3600) as signals:
        await signals.upcoming().wait()
        [(killed,)] = await until(listeners)
        reconnected = signals.upcoming()
        await database.rows("select pg_terminate_backend(%s, 5000)", [killed])
        await until(reconnected.is_set)
        committed = signals.upcoming()
        async with database.transaction() as connection:
            await notify(connection)
            assert not committed.is_set()
        await until(committed.is_set)
        assert await listeners() not in ([], [(killed,)])


async def test_polling_wakes_without_a_signal(database):
    async with Signals(database, poll_interval=0.01) as signals:
        for _ in range(3):
            assert await until(signals.upcoming().is_set)


def test_back_off_starts_afresh_after_a_success():
    backoff = Backoff(longest=60, first=1)
    assert 30 <= [backoff.delay() for _ in range(2000)][-1] <= 60
    backoff.reset()
    assert 0.5 <= backoff.delay() <= 1


async def test_the_first_failure_is_raised_as_it_is_and_ends_the_rest():
    async def fail():
        raise KeyError

    other = asyncio.ensure_future(asyncio.Event().wait())
    with pytest.raises(KeyError):
        await first_of(other, fail())
    assert other.cancelled()


@pytest.mark.parametrize("turns", range(5))
async def test_work_ends_even_if_it_is_cancelled_just_as_the_pool_hands_over(database_url, monkeypatch, turns):
    monkeypatch.setattr(tasks, "_PATIENCE", 0.01)

    async def work():
        await database.rows("select")
        await asyncio.Event().wait()

    async with Database(database_url, size=1) as database, asyncio.timeout(30), AsyncExitStack() as stack:
        async with database.connection():
            task = await stack.enter_async_context(background(work()))
            await asyncio.sleep(0.01)
        for _ in range(turns):
            await asyncio.sleep(0)
    assert task.cancelled()
