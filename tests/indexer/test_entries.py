from stellar_sdk import scval

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.entries import read_entries, storage_key
from ledgerfold.indexer.stellar.rpc import Rpc

CONTRACT = xdr.contract(1)


async def test_each_key_is_asked_for_once_and_gets_its_own_answer(chain, node):
    for number in range(0, 400, 3):
        chain.state.store(CONTRACT, xdr.u32(number), xdr.i128(-number)).archived = number == 300
    keys = [storage_key(CONTRACT, scval.to_uint32(number)) for number in range(400)]
    async with Rpc(Endpoint(node.url)) as rpc:
        entries = await read_entries(rpc, keys + keys)
    assert [(entries[key].value(), entries[key].archived, entries[key].read_at) for key in keys] == [
        (None if number % 3 else -number, number == 300, chain.latest) for number in range(400)
    ]
    assert node.calls["getLedgerEntries"] == 2
