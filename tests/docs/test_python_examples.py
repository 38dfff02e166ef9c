"""The fragments of docs/markets.md, given the names that they take for granted."""

from collections import namedtuple

import msgspec

from ledgerfold.indexer.markets.adapter import Sources
from ledgerfold.indexer.markets.contracts import Contracts, fetch
from ledgerfold.indexer.simulator import Fault, xdr
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.rpc import Rpc
from tests.docs.pages import block
from tests.risk.logged import state_of


async def no_account(address):
    return None


async def test_markets_are_simulated_and_a_new_adapter_reads_one(chain, node):
    names = {
        "chain": chain,
        "node": node,
        "Fault": Fault,
        "Sources": Sources,
        "raw": msgspec.to_builtins(state_of("blend")),
    }
    names["VaultState"] = namedtuple("VaultState", "admin total fetched_at")
    exec(block("docs/markets.md", "python", "MarketActivity"), names)
    exec(block("docs/markets.md", "python", "VaultState"), names)
    pool = names["activity"].targets[0].contract_id
    chain.state.define(pool, "total_assets", lambda: xdr.i128(12))
    async with Rpc(Endpoint(node.url)) as rpc:
        sources = Sources(Contracts(rpc, await fetch(rpc, [])), no_account, lambda: 7)
        state = await names["read"](sources, pool)
        admin = (await sources.contracts.instance(pool))["Admin"]
    assert (state.admin.address, state.total, state.fetched_at, node.faults_pending) == (admin, "12", 7, 1)
