import asyncio
import random

import pytest

from ledgerfold.indexer.simulator import Fault, Node, xdr
from tests.indexer.helpers import emit, index, watch

CONTRACTS = [xdr.contract(number) for number in range(30)]
# A replayed empty page looks the same for any contract, and the other two only take time.
FAULTS = [fault for fault in Fault if fault not in (Fault.REPEAT, Fault.HANG, Fault.OVERSIZED)]


@pytest.mark.parametrize("seed", range(2))
async def test_faults_lag_restarts_and_a_changing_list_lose_nothing(chain, node, indexer, seed):
    dice, ids = random.Random(seed), []
    node.max_limit = dice.choice([5, 10_000])
    await watch(indexer, *CONTRACTS[:3])
    indexer.start()
    for _ in range(40):
        ids += emit(chain, *dice.sample(CONTRACTS, 2), each=dice.randint(1, 3))
        match dice.randrange(8):
            case 0:
                node.fail(dice.choice(FAULTS), method=None)
            case 1:
                node.nodes = [Node(lag=dice.randrange(4)) for _ in range(dice.randint(1, 3))]
            case 2:
                await watch(indexer, *dice.sample([*CONTRACTS, "all"], dice.randint(1, 31)))
            case 3:
                await indexer.stop()
                indexer.start()
            case 4:
                chain.close(dice.randint(1, 30))
        await asyncio.sleep(0.01)
    node.nodes = [Node()]
    assert await index(indexer, *CONTRACTS) == ids
