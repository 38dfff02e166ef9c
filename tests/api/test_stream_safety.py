import asyncio

from ledgerfold.indexer.log import Log
from ledgerfold.indexer.stellar.pager import Pager
from ledgerfold.indexer.stellar.rpc import Rpc
from ledgerfold.indexer.watchlist import Stream
from tests.api.serving import ANA, BO, OTHER, TOKEN, serving, transfer
from tests.indexing import until


async def test_no_reader_skips_a_writer_that_stalls_while_a_later_one_commits(api, chain, database, indexer):
    await indexer.watch({TOKEN: [], OTHER: []})
    await indexer.catch_up()
    earlier, later = transfer(chain, contract=TOKEN), transfer(chain, contract=OTHER)
    chain.close()
    log = Log(database)

    async def append(contract):
        stream = Stream(await indexer.coverage(), [contract])
        async with Rpc(indexer.endpoint) as rpc:
            page = await Pager(rpc).page([contract], stream.cursor)
        await log.append(stream, await log.prepare(stream, page), "test")

    async with api.listen() as listener:
        async with database.transaction() as blocker:
            stalled_on = (await indexer.coverage()).watches[TOKEN].id
            await blocker.execute("select from ledgerfold.coverage where contract = %s for update", [stalled_on])
            stalled = asyncio.create_task(append(TOKEN))
            await append(OTHER)
            assert (await api.event_ids(), await api.event_ids(contract=OTHER)) == ([], [later])
        await stalled
        assert await listener.ids(2) == [earlier, later]


async def test_a_commit_made_while_the_listener_is_down_reaches_every_client(api, chain, database, indexer):
    await indexer.watch({TOKEN: []})
    await indexer.catch_up()
    kill = """select pg_terminate_backend(pid, 5000) from pg_stat_activity
              where datname = current_database() and query = 'listen ledgerfold'"""
    async with api.listen() as first, api.listen() as second:
        await until(lambda: database.rows(kill))
        event = transfer(chain)
        chain.close()
        await indexer.catch_up()
        assert await first.ids(1) == await second.ids(1) == [event]


async def test_five_hundred_clients_that_vanish_leave_no_task_slot_or_connection(
    chain, database, database_url, indexer
):
    for _ in range(3000):
        transfer(chain)
    chain.close()
    await indexer.watch({TOKEN: []})
    await indexer.catch_up()
    busy = "select 1 from pg_stat_activity where application_name like 'ledgerfold api%' and state <> 'idle'"
    async with serving(database_url, rate_limit=10**6, max_streams_per_ip=500) as api:
        await api.until_migrated()
        tasks = len(asyncio.all_tasks())
        for _ in range(250):  # gone before the first byte
            api.deaf_stream().close()
            await asyncio.sleep(0)
        await api.until_streams(0)
        catching_up = [api.deaf_stream("cursor=0000000000000000000-0000000000") for _ in range(250)]
        await api.until_streams(250)
        for each in catching_up:
            each.close()
        await api.until_streams(0)

        async def is_as_before():
            return len(asyncio.all_tasks()) <= tasks and not await database.rows(
                busy + " and datname = current_database()"
            )

        assert await until(is_as_before)


async def test_amounts_at_the_edges_of_i128_are_exact_over_http(api, chain, indexer):
    amounts = [2**63, -(2**127), 2**127 - 1, 2**127 - 1]
    for amount in amounts:
        transfer(chain, ANA, BO, amount)
    chain.close()
    await indexer.watch({TOKEN: ["token"]})
    await indexer.catch_up()
    assert [item["data"] for item in await api.everything("/api/v1/events")] == list(map(str, amounts))
    assert [item["amount"] for item in await api.everything("/api/v1/models/token/movements")] == list(
        map(str, amounts)
    )
    assert (await api.json(f"/api/v1/models/token/accounts/{BO}"))["item"]["net"] == str(sum(amounts))
