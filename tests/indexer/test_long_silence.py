from ledgerfold.indexer.simulator import Fault
from ledgerfold.readmodel.status import read_status
from tests.indexer.helpers import A, emit, watch


async def test_a_first_event_after_50000_empty_ledgers_is_found_with_no_alarm_and_no_early_all_clear(
    chain, database, node, indexer
):
    chain.close(50_000)
    ids = emit(chain, A)
    node.scan_limit = 3_000
    node.fail(Fault.SCAN_LIMIT)
    await watch(indexer, A)

    async def caught_up():
        return (await read_status(database)).contracts[0].lag == 0

    await indexer.run_until(caught_up)
    status = await read_status(database)
    assert (await indexer.logged_ids(), status.reorg, status.contracts[0].gaps) == (ids, None, [])
