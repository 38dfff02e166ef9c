import asyncio
from contextlib import closing

import psycopg
import pytest

from ledgerfold.schema.repeated import RepeatedQuery


async def test_it_keeps_its_connection_and_replaces_one_that_is_ended(database):
    with closing(RepeatedQuery(database, "select pg_backend_pid()", None)) as query:
        first = await query()
        assert await query() == first
        await database.rows("select pg_terminate_backend(%s, 10000)", [int(first)])
        assert await query() != first


async def test_a_refusal_is_raised_as_by_any_query(database):
    with closing(RepeatedQuery(database, "select 1 / 0", None)) as query, pytest.raises(psycopg.errors.DivisionByZero):
        await query()


async def test_an_answer_that_came_too_late_is_not_given_to_the_next_caller(database):
    with closing(RepeatedQuery(database, "select nextval('turn') from ledgerfold.network", 0.5)) as query:
        await database.rows("create sequence turn")
        async with database.transaction() as blocker:
            await blocker.execute("lock ledgerfold.network")
            with pytest.raises(TimeoutError):
                await query()
        [(taken,)] = await database.rows("select setval('turn', 100)")
        assert int(await query()) > taken


async def test_a_caller_that_waits_at_the_close_fails_as_for_a_lost_connection(database):
    query = RepeatedQuery(database, "select count(*) from ledgerfold.network", None)
    await query()
    async with database.transaction() as blocker:
        await blocker.execute("lock ledgerfold.network")
        waiting = asyncio.create_task(query())
        await asyncio.sleep(0)
        query.close()
        with pytest.raises(psycopg.OperationalError, match="closed"):
            await waiting
