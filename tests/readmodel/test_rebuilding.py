import pytest

from ledgerfold.indexer.simulator import Node, xdr
from ledgerfold.indexer.watchlist import accept_gaps
from ledgerfold.readmodel import Rows, builds
from ledgerfold.readmodel.rebuild import Superseded
from ledgerfold.schema.errors import LedgerfoldError
from tests.readmodel.tally import CONTRACT, Counter, Step, emit, tally

OTHER = xdr.contract(2)


def doubled(event: Step, counters: Rows[Counter]) -> None:
    counters[event.name].total += 2 * event.amount


@pytest.fixture
async def folded(chain, tallying):
    emit(chain, "a", amount=5)
    chain.close()
    await tallying.catch_up()
    return tallying


async def test_reindex_needs_no_rpc_and_repairs_a_tampered_row(database, node, folded):
    live = await builds.live_build(database, "tally")
    await database.rows(f"update {live.name_of(Counter.__table__).as_string()} set total = 99")
    calls = dict(node.calls)
    [progress] = await folded.reindex()
    assert (await folded.rows(Counter), progress.events, dict(node.calls)) == ([Counter("a", 5)], 1, calls)


async def test_a_running_worker_goes_on_in_the_new_build(chain, folded):
    folded.start()
    for _ in range(3):
        emit(chain, "a")
        chain.close()
        await folded.reindex()
    await folded.catch_up()
    assert await folded.rows(Counter) == [Counter("a", 8)]


async def test_raising_the_version_rebuilds(folded):
    folded.projections = [tally(version=2, handler=doubled)]
    await folded.catch_up()
    assert await folded.rows(Counter) == [Counter("a", 10)]


async def test_a_changed_handler_under_the_same_version_stops_the_worker_until_a_reindex(folded):
    folded.projections = [tally(handler=doubled)]
    with pytest.raises(LedgerfoldError, match="Raise its version, or run `ledgerfold reindex tally`"):
        await folded.run_until(lambda: False)
    await folded.reindex()
    await folded.catch_up()
    assert await folded.rows(Counter) == [Counter("a", 10)]


async def test_an_older_version_cannot_replace_a_newer_build(folded):
    folded.projections = [tally(version=2, handler=doubled)]
    await folded.reindex()
    folded.projections = [tally()]
    with pytest.raises(Superseded):
        await folded.reindex()
    assert await folded.rows(Counter) == [Counter("a", 10)]


async def test_events_logged_behind_the_checkpoint_are_folded_in_order(chain, tallying):
    emit(chain, "a", "replace", 10)
    chain.close(3)
    tallying.configure(start_ledger=chain.latest + 1)
    emit(chain, "a", "add", 1)
    chain.close()
    await tallying.catch_up()
    assert await tallying.rows(Counter) == [Counter("a", 1)]
    tallying.configure(start_ledger=None)
    await tallying.watch({CONTRACT: ["tally"], "all": []})
    await tallying.catch_up()
    assert await tallying.rows(Counter) == [Counter("a", 11)]


async def test_widening_to_the_whole_network_counts_nothing_twice(chain, folded):
    emit(chain, "a", contract=OTHER)
    chain.close()
    await folded.watch({"all": ["tally"]})
    await folded.catch_up()
    assert await folded.rows(Counter) == [Counter("a", 5), Counter("a", 1)]


async def test_a_named_contract_keeps_its_longer_history_beside_the_whole_network(chain, folded):
    chain.close(5)
    folded.configure(start_ledger=chain.latest)
    for contract in (CONTRACT, OTHER):
        emit(chain, "a", contract=contract)
    chain.close()
    await folded.watch({CONTRACT: ["tally"], "all": ["tally"]})
    await folded.catch_up()
    assert await folded.rows(Counter) == [Counter("a", 6), Counter("a", 1)]
    await folded.watch({CONTRACT: ["tally"], OTHER: ["tally"], "all": ["tally"]})
    await folded.catch_up()
    assert await folded.rows(Counter) == [Counter("a", 6), Counter("a", 1)]


async def test_events_that_fill_an_accepted_gap_are_folded(chain, database, node, folded):
    emit(chain, "a", amount=100)
    chain.close(60)
    emit(chain, "a", amount=1)
    chain.close()
    node.nodes = [Node(retention=30)]

    async def gap():
        return (await folded.coverage()).watches[CONTRACT].gap

    await folded.run_until(gap)
    await accept_gaps(database)
    await folded.catch_up()
    assert await folded.rows(Counter) == [Counter("a", 6)]
    node.nodes = [Node()]
    await folded.watch({CONTRACT: ["tally"], "all": []})

    async def refolded():
        return await folded.rows(Counter) == [Counter("a", 106)]

    assert await folded.run_until(refolded)


async def test_a_dropped_contract_keeps_its_rows_through_a_reindex(folded):
    await folded.watch({OTHER: ["tally"]})
    await folded.catch_up()
    await folded.reindex()
    assert await folded.rows(Counter, CONTRACT) == [Counter("a", 5)]


async def test_a_worker_drops_a_build_that_nobody_is_filling(database, folded):
    await builds.create_build(database, tally())

    async def only_the_live_build_is_left():
        return [build.state for build in await builds.read_builds(database)] == ["live"]

    assert await folded.run_until(only_the_live_build_is_left)


async def test_an_abandoned_build_is_dropped_by_the_next_rebuild_and_a_retired_one_after_a_minute(database, folded):
    async def schemas():
        return len(await database.rows("select 1 from pg_namespace where nspname like 'ledgerfold_tally_%'"))

    await builds.create_build(database, tally())
    await folded.reindex()
    assert await schemas() == 2
    await database.rows("update ledgerfold.builds set retired_at = retired_at - interval '61 seconds'")
    await builds.drop_retired(database)
    assert (await schemas(), await folded.rows(Counter)) == (1, [Counter("a", 5)])
