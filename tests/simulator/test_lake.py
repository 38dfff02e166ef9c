import json

import msgspec
import pytest
import zstandard
from stellar_sdk import SorobanServer
from stellar_sdk import xdr as sdk

from ledgerfold.indexer.simulator import Chain, Node, Simulator, Stage, TokenActivity, close_meta, write_lake, xdr
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.ledgers import read_batch, read_ledger
from ledgerfold.schema.errors import LedgerfoldError


@pytest.fixture
def busy():
    chain, token, payer = Chain(first_ledger=1001, retention=2), xdr.contract(1), xdr.account(1)
    chain.charge_fee(token, payer, -1, stage=Stage.AFTER_ALL)
    chain.charge_fee(token, payer, 2, successful=False)
    chain.emit("", [], xdr.void(), type="system")
    chain.charge_fee(token, payer, 3)
    chain.emit(token, [xdr.symbol("first")], xdr.u32(1))
    chain.emit(token, [xdr.symbol("second")], xdr.u32(2), same_transaction=True)
    chain.emit(token, [xdr.symbol("third")], xdr.u32(3), same_operation=True)
    chain.charge_fee(token, payer, -4, stage=Stage.AFTER_TRANSACTION)
    chain.close(2)
    activity = TokenActivity(chain)
    for _ in range(6):
        activity.add_ledger()
        chain.close()
    return chain


def served(chain):
    return msgspec.convert(chain.events, list[RawEvent])


def test_archive_node_serves_ledgers_that_hold_the_events_of_get_events(busy):
    with Simulator(busy, nodes=[Node(archive=True)]) as simulator, SorobanServer(simulator.url) as client:
        items = client.get_ledgers(busy.first_ledger).ledgers
    ledgers = [read_ledger(sdk.LedgerCloseMeta.from_xdr(item.metadata_xdr).to_xdr_bytes()) for item in items]
    assert [event for ledger in ledgers for event in ledger.events] == served(busy)
    assert [ledger.hash for ledger in ledgers] == [item.hash for item in items]


@pytest.mark.parametrize(
    ("per_batch", "per_partition", "key"),
    [
        (1, 64_000, "FFFFFFFF--0-63999/FFFFFC16--1001.xdr.zst"),
        (4, 2, "FFFFFC17--1000-1007/FFFFFC17--1000-1003.xdr.zst"),
        (4, 1, "FFFFFC17--1000-1003.xdr.zst"),
    ],
)
def test_lake_holds_every_event_under_the_standard_keys(busy, tmp_path, per_batch, per_partition, key):
    objects = write_lake(busy, tmp_path, ledgers_per_batch=per_batch, batches_per_partition=per_partition)
    batches = [
        zstandard.ZstdDecompressor().stream_reader(p.read_bytes()).read() for p in dict.fromkeys(objects.values())
    ]
    assert objects[1001] == tmp_path / key
    assert json.loads((tmp_path / ".config.json").read_text())["networkPassphrase"] == busy.passphrase
    assert [event for batch in batches for ledger in read_batch(batch) for event in ledger.events] == served(busy)


@pytest.mark.parametrize(("protocol", "stable"), [(22, False), (23, True)])
def test_ids_are_stable_from_protocol_23(protocol, stable):
    ledger = read_ledger(close_meta(Chain(protocol=protocol), 1000))
    assert (ledger.protocol, ledger.has_stable_ids) == (protocol, stable)


def test_open_ledger_has_no_meta():
    with pytest.raises(LedgerfoldError, match="1001 is not closed"):
        close_meta(Chain(), 1001)
