import msgspec
import pytest

from ledgerfold.indexer import imported
from ledgerfold.indexer.continuity import Continuity, Reorg, clear_halts
from ledgerfold.indexer.coverage import Span
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.simulator import Chain, Fault, Node
from ledgerfold.indexer.stellar.pager import Pager
from ledgerfold.indexer.stellar.position import end_of
from ledgerfold.indexer.stellar.rpc import Rpc
from tests.indexer.helpers import A, B, alarms, emit, index, seen, watch
from tests.indexing import until


async def anchor(indexer):
    [(ledger,)] = await indexer.database.rows("select anchor_ledger from ledgerfold.network")
    return ledger


async def tail(indexer):
    """Leaves the worker running at the tip, with an anchor."""
    await watch(indexer, A)
    indexer.start()
    await indexer.catch_up()
    await until(lambda: anchor(indexer))


def halted(indexer):
    return seen(indexer, lambda coverage: coverage.halt)


def reset_to_a_short_chain(chain):
    chain.reset()
    emit(chain, A, ledgers=2)


def reset_and_grow(chain):
    chain.reset()
    emit(chain, A, ledgers=20)


def fork(chain):
    chain.fork(after=1007)
    emit(chain, A, ledgers=10)


@pytest.mark.parametrize("replace", [reset_to_a_short_chain, reset_and_grow, fork])
@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
async def test_a_replaced_history_halts_before_any_of_it_is_logged(chain, indexer, replace, running):
    emit(chain, A, ledgers=10)
    await tail(indexer)
    before = await indexer.logged()
    if not running:
        await indexer.stop()
    with chain.lock:
        replace(chain)
    assert (await halted(indexer)).ledger == 1010
    assert await indexer.logged() == before


async def test_a_reset_halts_a_silent_contract_and_again_after_it_is_cleared(chain, indexer):
    chain.close(10)
    await tail(indexer)
    await indexer.stop()
    chain.reset()
    emit(chain, B, ledgers=20)
    indexer.start()
    assert "hash" in (await halted(indexer)).detail
    assert await clear_halts(indexer.database) == 1
    await halted(indexer)
    assert (await indexer.coverage()).of(A).last_ledger == 1010


async def test_a_reset_that_has_grown_past_a_silent_contract_is_seen_on_the_next_empty_page(chain, indexer):
    chain.close(10)
    await tail(indexer)
    with chain.lock:
        chain.reset()
        chain.close(30)
    assert (await halted(indexer)).detail == "The node's ledger 1000 closed after our ledger 1010."
    assert (await indexer.coverage()).of(A).last_ledger == 1010


async def test_a_silent_contracts_first_event_is_not_taken_from_a_new_chain(chain, indexer):
    chain.close(10)
    await tail(indexer)
    with chain.lock:
        reset_and_grow(chain)
    await halted(indexer)
    assert await indexer.logged() == []


async def test_a_fork_after_the_anchor_halts_even_if_no_event_follows(chain, indexer):
    await tail(indexer)
    emit(chain, A, ledgers=3)
    await indexer.catch_up()
    await indexer.stop()
    chain.fork(after=1001)
    chain.close(10)
    assert "no longer has event" in (await halted(indexer)).detail


async def test_an_anchor_is_kept_until_it_has_been_compared_and_never_moves_back(chain, node, indexer):
    chain.close(10)
    await tail(indexer)
    await indexer.stop()
    async with Rpc(indexer.endpoint) as rpc:
        continuity = Continuity(Log(indexer.database), rpc, None)
        await continuity.check_node(Pager(rpc))
        await continuity.anchor(1005)
        assert await anchor(indexer) == 1010

        chain.reset()
        chain.close(20)
        node.fail(Fault.UNAVAILABLE, method="getLedgers")
        continuity.doubt()
        await continuity.check_node(Pager(rpc))
        await continuity.anchor(1020)
        continuity.doubt()
        with pytest.raises(Reorg, match="Ledger 1010"):
            await continuity.check_node(Pager(rpc))


@pytest.mark.parametrize("lags", [(0, 3), (0, 1, 5)])
async def test_a_lagging_pool_raises_no_alarm(chain, node, indexer, logs, lags):
    ids = emit(chain, A, ledgers=8)
    node.nodes = [Node(lag=lag) for lag in lags]
    await tail(indexer)
    for _ in range(6):
        ids += emit(chain, A)
        await indexer.catch_up()
    assert await indexer.logged_ids() == ids
    assert alarms(logs) == []


async def test_a_node_far_behind_is_reported_and_waited_for(chain, node, indexer):
    ids = emit(chain, A, ledgers=10)
    await tail(indexer)
    node.nodes = [Node(lag=8)]
    assert "The node is behind" in await seen(indexer, lambda coverage: coverage.watches[A].error)
    node.nodes = [Node()]
    ids += emit(chain, A)
    assert await index(indexer, A) == ids


async def test_a_stale_reply_is_no_proof_of_a_reorg(chain, node, indexer):
    ids = emit(chain, A)
    chain.close(30)
    ids += emit(chain, A)
    await index(indexer, A)
    witness = (await indexer.logged())[0]
    async with Rpc(indexer.endpoint) as rpc:
        pager = Pager(rpc)
        await pager.page([A], ids[1][:20] + "0000000005")
        node.fail(Fault.REPEAT)
        await Continuity(Log(indexer.database), rpc, None).check_page(pager, witness)
    assert node.faults_pending == 0


async def test_events_numbered_afresh_by_an_upgrade_are_no_reorg(chain, node, indexer):
    emit(chain, A)
    [event] = chain.events
    node.version, node.chain = 22, Chain.from_events([event | {"id": event["id"][:-1] + "1"}])
    ids = await index(indexer, A)
    ids += emit(chain, A)
    node.version, node.chain = 23, chain
    assert await index(indexer, A) == ids


async def test_a_start_that_was_chosen_just_before_a_reset_is_chosen_again(chain, indexer, monkeypatch):
    health, ids = Rpc.health, []

    async def health_and_then_a_reset(rpc):
        found = await health(rpc)
        if not ids:
            chain.reset(first_ledger=970)
            ids.extend(emit(chain, A))
            chain.close(60)
        return found

    monkeypatch.setattr(Rpc, "health", health_and_then_a_reset)
    await watch(indexer, A)
    await indexer.catch_up()
    assert await indexer.logged_ids() == ids != []


async def test_scanning_everything_back_over_an_imported_event_does_not_halt(chain, indexer, database):
    emit(chain, A, ledgers=3)
    log = Log(database)
    async with Rpc(indexer.endpoint) as rpc:
        events = (await Pager(rpc).page([A], end_of(1000))).events
    hashless = [imported.Imported(msgspec.structs.replace(e, type="imported", tx_hash="0" * 64), "{}") for e in events]
    await imported.watch(log, {A: False}, "token")
    await imported.append(log, A, Span(end_of(1000), end_of(chain.latest)), hashless)
    later = emit(chain, B, ledgers=2)
    indexer.projections = []
    indexer.configure(page_limit=2)
    await watch(indexer, "all")

    async def settled():
        return (await indexer.coverage()).halt or await indexer.is_caught_up()

    await indexer.run_until(settled)
    assert (await indexer.coverage()).halt is None
    assert await indexer.logged_ids() == [event.id for event in events] + later
