import pytest

from ledgerfold.indexer.feed import Feed, Filter
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.recovery import plan_recovery, recover
from ledgerfold.indexer.simulator import Node, xdr
from ledgerfold.indexer.stellar.pager import Pager
from ledgerfold.indexer.stellar.position import ORIGIN
from ledgerfold.indexer.stellar.rpc import Rpc
from ledgerfold.indexer.watchlist import Stream
from ledgerfold.schema.database import Fenced
from tests.readmodel.tally import CONTRACT, Counter, emit


def grow(chain, name, ledgers):
    ids = []
    for _ in range(ledgers):
        ids.append(emit(chain, name))
        chain.close(2)
    return ids


async def halt_and_plan(indexer):
    async def halted():
        return (await indexer.coverage()).halt

    await indexer.run_until(halted)
    async with Rpc(indexer.endpoint) as rpc:
        return await plan_recovery(Log(indexer.database), rpc)


async def folds_to(indexer, rows):
    async def folded():
        return await indexer.is_caught_up() and await indexer.rows(Counter) == rows

    await indexer.run_until(folded)
    return await indexer.logged_ids() == [event["id"] for event in indexer.chain.events]


@pytest.mark.parametrize("common", [1, 4, 9])
async def test_a_replaced_history_is_orphaned_from_the_last_common_event(chain, database, tallying, common):
    old = grow(chain, "old", 10)
    await tallying.catch_up()
    chain.fork(after=1000 + 2 * common)
    new = grow(chain, "new", 12)
    recovery = await halt_and_plan(tallying)
    assert (recovery.cut, recovery.orphans, recovery.ledgers) == (
        old[common - 1],
        10 - common,
        (1001 + 2 * common, 1019),
    )
    await recover(database, recovery)
    assert set(new) & set(old), "the new chain reuses ids"
    assert await folds_to(tallying, [Counter("new", 12), Counter("old", common)])
    assert await database.rows("select count(*) from ledgerfold.events") == [(22,)]


@pytest.mark.parametrize("first_ledger", [10, 1000], ids=["short", "grown past us"])
async def test_after_a_reset_nothing_is_common_and_indexing_starts_afresh(chain, database, tallying, first_ledger):
    grow(chain, "old", 5)
    await tallying.catch_up()
    chain.reset(first_ledger=first_ledger)
    grow(chain, "new", 8)
    recovery = await halt_and_plan(tallying)
    assert (recovery.cut, recovery.orphans) == (ORIGIN, 5)
    await recover(database, recovery)
    assert await folds_to(tallying, [Counter("new", 8)])


async def test_events_older_than_the_node_keeps_stay_when_a_later_one_is_common(chain, node, tallying):
    old = grow(chain, "old", 30)
    await tallying.catch_up()
    chain.fork(after=1056)
    grow(chain, "new", 3)
    node.nodes = [Node(retention=15)]
    assert (await halt_and_plan(tallying)).cut == old[27]


async def test_a_worker_recovers_by_itself_when_told_to_and_more_than_once(chain, tallying):
    tallying.configure(recover=True)
    for name in ("first", "second", "third"):
        chain.reset(first_ledger=1000)
        grow(chain, name, 3)
        assert await folds_to(tallying, [Counter(name, 3)])
    assert ((coverage := await tallying.coverage()).epoch, coverage.halt) == (2, None)


async def test_one_plan_cannot_be_carried_out_twice(chain, database, tallying):
    grow(chain, "old", 2)
    await tallying.catch_up()
    chain.reset(first_ledger=1000)
    grow(chain, "new", 3)
    recovery = await halt_and_plan(tallying)
    await recover(database, recovery)
    with pytest.raises(Fenced):
        await recover(database, recovery)


async def test_an_old_page_that_one_stream_logs_under_anothers_new_one_is_found_and_orphaned(chain, database, tallying):
    other, log = xdr.contract(2), Log(database)
    await tallying.watch({CONTRACT: ["tally"], other: []})
    grow(chain, "old", 3)
    await tallying.catch_up()

    async def fetch(contract):
        stream = Stream(await tallying.coverage(), [contract])
        async with Rpc(tallying.endpoint) as rpc:
            return stream, await log.prepare(stream, await Pager(rpc).page([contract], stream.cursor))

    common = chain.latest
    grow(chain, "stray", 1)
    stale = await fetch(CONTRACT)
    chain.fork(after=common)
    chain.close()
    emit(chain, "new", contract=other)
    chain.close()
    for page in (await fetch(other), stale):
        await log.append(*page, "test")
    await recover(database, await halt_and_plan(tallying))
    assert await folds_to(tallying, [Counter("old", 3)])


async def test_orphans_of_several_reorgs_that_share_an_id_stay_on_one_page(chain, database, tallying):
    tallying.configure(recover=True)
    for name in ("first", "second", "third"):
        chain.reset(first_ledger=1000)
        ids = grow(chain, name, 2)
        await folds_to(tallying, [Counter(name, 2)])
    feed, coverage = Feed(database), await tallying.coverage()
    pages = [await feed.page(coverage, Filter(orphaned=True), cursor, 1) for cursor in (None, *ids)]
    assert [[event.id for event in page] for page in pages] == [[ids[0]] * 2, [ids[1]] * 2, []]


async def test_a_fork_does_not_cost_a_quiet_contract_what_the_node_has_forgotten(chain, database, node, tallying):
    grow(chain, "old", 1)
    chain.close(75)
    grow(chain, "lost", 1)
    await tallying.catch_up()
    node.nodes = [Node(retention=50)]
    chain.fork(after=chain.latest - 2)
    grow(chain, "new", 2)
    await recover(database, await halt_and_plan(tallying))
    assert await folds_to(tallying, [Counter("new", 2), Counter("old", 1)])


@pytest.mark.parametrize("start", [{"start_ledger": 1000}, {"start_lookback": 5}], ids=["start ledger", "lookback"])
@pytest.mark.parametrize(
    "change", [lambda c: c.reset(first_ledger=10), lambda c: c.fork(after=1000)], ids=["reset", "fork"]
)
async def test_the_start_settings_skip_nothing_of_the_new_chain(chain, tallying, start, change):
    tallying.configure(recover=True, **start)
    grow(chain, "old", 1)
    await tallying.catch_up()
    change(chain)
    grow(chain, "new", 20)
    assert await folds_to(tallying, [Counter("new", 20)])
