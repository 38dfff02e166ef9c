import pytest

from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.coverage import ALL, Span
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.simulator import Node, xdr
from ledgerfold.indexer.stellar.pages import Page
from ledgerfold.indexer.stellar.position import ORIGIN, end_of
from ledgerfold.indexer.stellar.rpc import Rpc
from ledgerfold.indexer.streams import plan_streams
from ledgerfold.indexer.watchlist import Stream, accept_gaps, record_gap
from ledgerfold.schema.database import Fenced
from tests.indexer.helpers import A, B, C, alarms, emit, index, pages_asked, seen, watch

MANY = [xdr.contract(number) for number in range(100, 160)]


async def cover(indexer, contracts, through):
    """Commits an empty page from a node whose tip is that ledger."""
    stream = Stream(await indexer.coverage(), contracts)
    await append(
        indexer,
        stream,
        Page(stream.cursor or end_of(999), end_of(through), [], through, None, Reply("rpc", "getEvents")),
    )


async def append(indexer, stream, page):
    log = Log(indexer.database)
    await log.append(stream, await log.prepare(stream, page), "test")


async def test_sixty_contracts_are_polled_in_three_streams(chain, node, indexer):
    ids = emit(chain, *MANY, ledgers=2)
    emit(chain, A)
    assert await index(indexer, *MANY) == ids
    assert {sum(len(each["contractIds"]) for each in page["filters"]) for page in pages_asked(node)} >= {25, 10}
    assert len(plan_streams(await indexer.coverage())) == 3


async def test_streams_that_never_have_events_do_not_hold_the_horizon_back(chain, indexer):
    ids = emit(chain, MANY[30])
    chain.close(25_000)
    assert await index(indexer, *MANY) == ids
    coverage = await indexer.coverage()
    assert (coverage.horizon(), coverage.rewrites) == (end_of(chain.latest), 0)


async def test_the_horizon_is_that_of_the_slowest_stream(indexer):
    await watch(indexer, A, B)
    await cover(indexer, [A], 1050)
    assert (await indexer.coverage()).horizon() == ORIGIN
    await cover(indexer, [B], 1020)
    coverage = await indexer.coverage()
    assert (coverage.horizon(), coverage.horizon(A)) == (end_of(1020), end_of(1050))


@pytest.mark.parametrize(
    "lists",
    [[[ALL], [ALL]], [[ALL, A], [ALL, A]], [[A], [A, ALL]], [[ALL], [ALL, A]], [[ALL, A], [ALL]], [[ALL], [A], [ALL]]],
    ids=["alone", "together", "all added", "contract added", "contract dropped", "all dropped and added again"],
)
async def test_the_whole_network_is_logged_once_beside_listed_contracts(chain, indexer, lists):
    ids = []
    for contracts in lists:
        ids += emit(chain, A, B, ledgers=2)
        chain.close(30)
        await index(indexer, *contracts)
    assert await indexer.logged_ids() == ids
    coverage = await indexer.coverage()
    assert coverage.of(A) == Span(end_of(999), end_of(chain.latest))
    assert plan_streams(coverage) == [[ALL]]


async def test_a_contract_goes_on_from_where_the_whole_network_was_dropped(chain, indexer):
    ids = emit(chain, A, B)
    await index(indexer, ALL, A)
    ids += emit(chain, A)
    emit(chain, B)
    assert await index(indexer, A) == ids
    assert (await indexer.coverage()).horizon() == end_of(chain.latest)


async def test_a_contract_added_later_gets_its_earlier_events_as_one_rewrite(chain, indexer):
    ids = emit(chain, A, B, each=2, ledgers=4)
    chain.close(15_000)
    indexer.configure(page_limit=3)
    await watch(indexer, A)
    indexer.start()
    await indexer.catch_up()
    await watch(indexer, A, B)
    horizons = set()
    await seen(indexer, lambda coverage: horizons.add(coverage.horizon()) or coverage.watches[B].holds_horizon)
    assert horizons == {end_of(chain.latest)}
    ids += emit(chain, A, B)
    assert await index(indexer, A, B) == ids
    coverage = await indexer.coverage()
    assert (coverage.rewrites, len(plan_streams(coverage))) == (1, 1)


async def test_a_newcomer_at_a_lagging_nodes_tip_does_not_pull_the_horizon_back(indexer):
    await watch(indexer, A)
    await cover(indexer, [A], 1050)
    await watch(indexer, A, B)
    for tip, rewrites in [(1047, 0), (1050, 1)]:
        await cover(indexer, [B], tip)
        coverage = await indexer.coverage()
        assert (coverage.horizon(), coverage.rewrites) == (end_of(1050), rewrites)


async def test_dropping_a_contract_fences_its_writer_and_keeps_its_coverage(indexer):
    await watch(indexer, A)
    await cover(indexer, [A], 1050)
    stream = Stream(await indexer.coverage(), [A])
    await watch(indexer)
    with pytest.raises(Fenced):
        await append(indexer, stream, Page(end_of(1050), end_of(1060), [], 1060, None, Reply("rpc", "getEvents")))
    coverage = await indexer.coverage()
    assert (plan_streams(coverage), coverage.of(A).last_ledger) == ([], 1050)


@pytest.mark.parametrize(
    ("settings", "first"), [({}, 1006), ({"start_ledger": 1008}, 1008), ({"start_lookback": 1}, 1009)]
)
async def test_indexing_starts_where_it_is_told_or_at_the_floor(chain, indexer, settings, first):
    chain.retention = 5
    emit(chain, A, ledgers=10)
    indexer.configure(**settings)
    assert await index(indexer, A) == [event["id"] for event in chain.events if event["ledger"] >= first]


async def test_a_floor_that_rises_at_the_start_is_no_gap(chain, indexer, monkeypatch, logs):
    chain.retention = 50
    chain.close(100)
    ids = emit(chain, A)
    health = Rpc.health

    async def outdated(rpc):
        answer = await health(rpc)
        chain.close(3)
        return answer

    monkeypatch.setattr(Rpc, "health", outdated)
    assert await index(indexer, A) == ids
    assert alarms(logs) == []


async def test_a_pool_in_which_one_node_has_the_history_is_no_gap(chain, node, indexer, logs):
    await index(indexer, A)
    ids = emit(chain, A, ledgers=3)
    chain.close(100)
    node.nodes = [Node(), Node(retention=10)]
    assert await index(indexer, A) == ids
    assert alarms(logs) == []


async def test_a_gap_stops_only_its_contract_until_it_is_accepted(chain, indexer, logs):
    chain.retention = 50
    ids = emit(chain, A)
    await index(indexer, A, B)
    emit(chain, A)
    for _ in range(2):
        chain.close(40)
        await index(indexer, B)
    await watch(indexer, A, B)
    indexer.start()
    gap = await seen(indexer, lambda coverage: coverage.watches[A].gap)
    assert (gap.first_ledger, gap.last_ledger) == (1002, 1032)

    of_a, of_b = emit(chain, A, B)
    await seen(indexer, lambda c: c.horizon() == end_of(1083) and c.watches[A].gap.last_ledger == 1033)
    assert await indexer.logged_ids() == [*ids, of_b]
    assert "Ledgers 1002-1033 are older" in (await indexer.coverage()).watches[A].error
    await indexer.stop()

    assert await accept_gaps(indexer.database, C) == []
    assert await accept_gaps(indexer.database) == [(A, Span(end_of(1001), end_of(1033)))]
    chain.close(5)  # the floor rises before tailing goes on
    assert await index(indexer, A, B) == [*ids, of_a, of_b]
    stretches = (await indexer.coverage()).watches[A].stretches
    assert [(each.kind, each.span.last_ledger) for each in stretches] == [
        ("scanned", 1001),
        ("accepted_gap", 1038),
        ("scanned", 1088),
    ]
    assert [line["contracts"] for line in logs if line.get("action") == "gap"] == [[A]]


async def test_a_gap_closes_when_a_node_has_the_history_after_all(chain, node, indexer):
    ids = emit(chain, A, ledgers=20)
    node.nodes = [Node(retention=5)]
    indexer.configure(start_ledger=1001)
    await watch(indexer, A)
    assert await seen(indexer, lambda coverage: coverage.watches[A].gap) == Span(end_of(1000), end_of(1015))
    node.nodes = [Node()]
    assert await index(indexer, A) == ids
    assert (await indexer.coverage()).watches[A].gap is None


async def test_an_accepted_gap_grows_beside_a_contract_that_has_none(indexer):
    await watch(indexer, A, B)
    await cover(indexer, [A], 1010)
    await cover(indexer, [B], 1025)
    stream = Stream(await indexer.coverage(), [A, B])
    assert await record_gap(indexer.database, stream, Span(stream.cursor, end_of(1020)), 1100, "lost") == [A]
    await accept_gaps(indexer.database, A)
    stream = Stream(await indexer.coverage(), [A, B])
    for floor in (1021, 1022):
        assert await record_gap(indexer.database, stream, Span(stream.cursor, end_of(floor)), 1100, "lost") == []
    coverage = await indexer.coverage()
    assert [coverage.of(each).last_ledger for each in (A, B)] == [1022, 1025]
    assert [(each.gap, each.error) for each in coverage.watches.values()] == [(None, None)] * 2
