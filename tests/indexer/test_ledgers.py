import json
import pickle
from hashlib import sha256
from random import Random

import msgspec
import pytest
from stellar_sdk import Address, scval
from stellar_sdk import xdr as sdk

from ledgerfold.indexer.simulator import Chain, xdr
from ledgerfold.indexer.stellar.definitions import Array, Fixed, Opaque, Record, definition_of
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.ledgers import MalformedLedger, read_batch, read_ledger
from ledgerfold.indexer.stellar.position import parts_of
from ledgerfold.indexer.stellar.walker import Walker, words_of
from tests.indexer.sdk_ledgers import REAL, decompress, real_ledgers, sdk_batch, sdk_ledger

Code = sdk.TransactionResultCode
TOKEN, POOL, ABSENT = xdr.contract(1), xdr.contract(2), xdr.contract(3)
EXT, NO_CHANGES = sdk.ExtensionPoint(0), sdk.LedgerEntryChanges([])
MARKER = scval.to_symbol("replace_me")
needs_real_ledgers = pytest.mark.skipif(not REAL.exists(), reason="the real ledgers are not beside the checkout")


def event(contract, value=MARKER, topics=("swap", "in"), type=sdk.ContractEventType.CONTRACT):
    id = Address(contract).to_xdr_sc_address().contract_id if contract else None
    body = sdk.ContractEventV0([scval.to_symbol(topic) for topic in topics], value)
    return sdk.ContractEvent(EXT, id, type, sdk.ContractEventBody(0, body))


def meta_v3(*events):
    diagnostics = [sdk.DiagnosticEvent(True, each) for each in events]
    soroban = sdk.SorobanTransactionMeta(sdk.SorobanTransactionMetaExt(0), list(events), MARKER, diagnostics)
    body = sdk.TransactionMetaV3(
        EXT, NO_CHANGES, [sdk.OperationMeta(NO_CHANGES)], NO_CHANGES, soroban if events else None
    )
    return sdk.TransactionMeta(3, v3=body)


def meta_v4(*operations, stages=()):
    fees = [sdk.TransactionEvent(sdk.TransactionEventStage(stage), event(TOKEN, topics=["fee"])) for stage in stages]
    metas = [sdk.OperationMetaV2(EXT, NO_CHANGES, events) for events in operations]
    diagnostics = [sdk.DiagnosticEvent(True, event(POOL))]
    return sdk.TransactionMeta(4, v4=sdk.TransactionMetaV4(EXT, NO_CHANGES, metas, NO_CHANGES, None, fees, diagnostics))


def result(number, code):
    outcome = sdk.TransactionResultResult(code, results=[])
    if code in (Code.txFEE_BUMP_INNER_SUCCESS, Code.txFEE_BUMP_INNER_FAILED):
        inner_code = Code.txSUCCESS if code == Code.txFEE_BUMP_INNER_SUCCESS else Code.txFAILED
        inner = sdk.InnerTransactionResultResult(inner_code, results=[])
        whole = sdk.InnerTransactionResult(sdk.Int64(1), inner, sdk.InnerTransactionResultExt(0))
        outcome = sdk.TransactionResultResult(code, sdk.InnerTransactionResultPair(sdk.Hash(b"i" * 32), whole))
    hash = sdk.Hash(bytes([number]) * 32)
    return sdk.TransactionResultPair(hash, sdk.TransactionResult(sdk.Int64(100), outcome, sdk.TransactionResultExt(0)))


def ledger(transactions, version=2, sequence=1000):
    header = sdk.LedgerHeaderHistoryEntry.from_xdr_bytes(Chain(sequence).headers.history_entry(sequence))
    previous, ext, size = header.header.previous_ledger_hash, sdk.LedgerCloseMetaExt(0), sdk.Uint64(0)
    tx_set = sdk.GeneralizedTransactionSet(1, sdk.TransactionSetV1(previous, []))
    pairs = [(result(number, code), meta) for number, (code, meta) in enumerate(transactions, 1)]
    old = [sdk.TransactionResultMeta(pair, NO_CHANGES, meta) for pair, meta in pairs]
    new = [sdk.TransactionResultMetaV1(EXT, pair, NO_CHANGES, meta, NO_CHANGES) for pair, meta in pairs]
    return sdk.LedgerCloseMeta(
        version,
        sdk.LedgerCloseMetaV0(header, sdk.TransactionSet(previous, []), old, [], []),
        sdk.LedgerCloseMetaV1(ext, header, tx_set, old, [], [], size, [], []),
        sdk.LedgerCloseMetaV2(ext, header, tx_set, new, [], [], size, []),
    ).to_xdr_bytes()


def batch(first, last, *ledgers):
    return first.to_bytes(4) + last.to_bytes(4) + len(ledgers).to_bytes(4) + b"".join(ledgers)


NESTED = scval.to_map({scval.to_symbol("a"): scval.to_vec([scval.to_string("odd"), scval.to_int128(-1)])})
EVERY_KIND = [
    (Code.txSUCCESS, sdk.TransactionMeta(0, operations=[])),
    (Code.txSUCCESS, sdk.TransactionMeta(1, v1=sdk.TransactionMetaV1(NO_CHANGES, []))),
    (Code.txSUCCESS, sdk.TransactionMeta(2, v2=sdk.TransactionMetaV2(NO_CHANGES, [], NO_CHANGES))),
    (Code.txSUCCESS, meta_v3()),
    (Code.txSUCCESS, meta_v3(event(TOKEN), event(POOL, NESTED))),
    (Code.txFAILED, meta_v4(stages=[0, 2])),
    (Code.txFEE_BUMP_INNER_SUCCESS, meta_v4([event(TOKEN)], [], [event(TOKEN), event(POOL)], stages=[0, 1])),
    (Code.txFEE_BUMP_INNER_FAILED, meta_v4(stages=[0, 2])),
    (Code.txSUCCESS, meta_v4([event(None, topics=[], type=sdk.ContractEventType.SYSTEM)])),
    (Code.txSUCCESS, meta_v4([event(POOL, type=sdk.ContractEventType.DIAGNOSTIC)])),
]
ONE_EVENT = ledger([(Code.txSUCCESS, meta_v3(event(POOL)))])


@pytest.mark.parametrize("version", [0, 1, 2])
@pytest.mark.parametrize("contracts", [None, [], [POOL], [POOL, TOKEN], [ABSENT]])
def test_every_version_reads_as_the_sdk_reads_it(version, contracts):
    data, wanted = ledger(EVERY_KIND, version), None if contracts is None else frozenset(contracts)
    assert pickle.loads(pickle.dumps(read_ledger(data, wanted))) == sdk_ledger(
        sdk.LedgerCloseMeta.from_xdr_bytes(data), wanted
    )


def test_events_are_numbered_by_stage_under_the_outer_hash():
    events = read_ledger(ledger(EVERY_KIND)).events
    assert [(*parts_of(each.id)[1:], int(each.tx_hash[:2], 16), each.successful) for each in events] == [
        (0, 0, 0, 6, False),
        (0, 0, 1, 7, True),
        (0, 0, 2, 8, False),
        (5, 0, 0, 5, True),
        (5, 0, 1, 5, True),
        (7, 0, 0, 7, True),
        (7, 2, 0, 7, True),
        (7, 2, 1, 7, True),
        (7, 4095, 0, 7, True),
        (9, 0, 0, 9, True),
        (1048575, 0, 0, 6, False),
        (1048575, 0, 1, 8, False),
    ]


@pytest.mark.parametrize("shift", range(6))
def test_one_mention_is_found_at_any_offset_among_many_contracts(shift):
    padding = event(TOKEN, scval.to_bytes(bytes(4 * shift)))
    data = ledger([(Code.txSUCCESS, meta_v4([padding, event(ABSENT)]))])
    wanted = frozenset(xdr.contract(number) for number in range(3, 1003))
    assert [each.contract for each in read_ledger(data, wanted).events] == [ABSENT]


@pytest.mark.parametrize("contracts", [None, frozenset([POOL]), frozenset([ABSENT])])
def test_batch_reads_as_the_sdk_reads_it(contracts):
    data = batch(7, 9, ledger(EVERY_KIND, 0, 7), ledger([], 1, 8), ledger(EVERY_KIND, 2, 9))
    assert read_batch(data, contracts) == sdk_batch(data, contracts)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "cut short"),
        (batch(1000, 1001, ONE_EVENT), "says that it holds 1"),
        (batch(1000, 999), "says that it holds 0"),
        (batch(999, 999, ONE_EVENT), "ledger 1000 in the place of 999"),
        (batch(1000, 1000, ONE_EVENT) + bytes(8), "8 bytes follow"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_batch_that_is_not_what_it_declares_is_refused(data, cause):
    with pytest.raises(MalformedLedger, match=cause):
        read_batch(data)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ((99).to_bytes(4), "SCVal has no arm 99"),
        (xdr.symbol("s" * 33), "length of 33, above its limit of 32"),
        (xdr.symbol("abc")[:-1] + b"d", "padding is not zero"),
        (xdr.binary(b"")[:-4] + b"\xff" * 4, "cut short"),
        (xdr.vec()[:-4] + b"\xff" * 4, "cut short|no arm"),
        (xdr.vec(b"") * 100_000, "nested too deeply"),
    ],
    ids=["arm", "symbol", "padding", "bytes", "count", "depth"],
)
def test_hostile_value_is_refused(value, cause):
    with pytest.raises(MalformedLedger, match=cause):
        read_ledger(ONE_EVENT.replace(MARKER.to_xdr_bytes(), value, 1))


def test_value_nested_as_deeply_as_a_contract_can_is_read():
    value = xdr.vec(b"") * 200 + xdr.void()
    assert read_ledger(ONE_EVENT.replace(MARKER.to_xdr_bytes(), value, 1)).events[0].value == value


@pytest.mark.parametrize("contracts", [None, frozenset([ABSENT])])
def test_altered_header_is_refused_even_in_a_skipped_ledger(contracts):
    with pytest.raises(MalformedLedger, match="does not match its hash"):
        read_ledger(ONE_EVENT[:50] + b"edit" + ONE_EVENT[54:], contracts)


def test_close_time_past_the_calendar_is_refused():
    entry = sdk.LedgerCloseMeta.from_xdr_bytes(ONE_EVENT).v2.ledger_header
    before = entry.to_xdr_bytes()
    entry.header.scp_value.close_time = sdk.TimePoint(sdk.Uint64(2**63))
    entry.hash = sdk.Hash(sha256(entry.header.to_xdr_bytes()).digest())
    with pytest.raises(MalformedLedger, match="out of range"):
        read_ledger(ONE_EVENT.replace(before, entry.to_xdr_bytes()))


def test_ledger_cut_anywhere_is_refused():
    for length in range(len(ONE_EVENT)):
        with pytest.raises(MalformedLedger):
            read_ledger(ONE_EVENT[:length])


def test_damaged_ledger_is_refused_or_read_as_the_sdk_reads_it():
    data, random, compared = ledger(EVERY_KIND), Random(0), 0
    for _ in range(500):
        at = random.randrange(0, len(data), 4)
        damaged = data[:at] + random.choice([0, 1, 2, 3, 5, 2**32 - 1]).to_bytes(4) + data[at + 4 :]
        try:
            ours = read_ledger(damaged)
        except MalformedLedger:
            continue
        assert ours == sdk_ledger(sdk.LedgerCloseMeta.from_xdr_bytes(damaged))
        compared += 1
    assert compared > 50


def arbitrary(type, random, depth=0):
    match type:
        case str():
            return arbitrary(definition_of(type), random, depth + 1)
        case Fixed(words):
            return bytes(4 * words)
        case Opaque(most):
            return xdr.binary(b"x" * random.randint(0, min(most, 9)))[4:]
        case Array(item, most):
            length = random.randint(0, min(most, 2)) if depth < 12 else 0
            return length.to_bytes(4) + b"".join(arbitrary(item, random, depth) for _ in range(length))
        case Record(fields):
            return b"".join(arbitrary(field.type, random, depth) for field in fields)
    case, arm = random.choice(list(type.arms.items()))
    return case.to_bytes(4) + arbitrary(arm.type, random, depth)


def test_walker_and_sdk_agree_on_where_arbitrary_ledgers_end():
    walker, random = Walker("LedgerCloseMeta", ()), Random(0)
    for _ in range(300):
        data = arbitrary("LedgerCloseMeta", random)
        assert 4 * walker.walk(words_of(data + bytes(8)), 0).end == len(
            sdk.LedgerCloseMeta.from_xdr_bytes(data).to_xdr_bytes()
        )


def test_mark_that_the_schema_lacks_is_refused():
    with pytest.raises(LookupError, match="renamed"):
        Walker("ContractEvent", {"ContractEvent.renamed"})


@needs_real_ledgers
def test_real_ledgers_give_their_recorded_events():
    lines = map(json.loads, (REAL.parent / "events.jsonl").read_text().splitlines())
    recorded = msgspec.convert([line for line in lines if line["_how"] == "derived"], list[RawEvent])
    ledgers = real_ledgers()
    assert sorted((each for data in ledgers for each in read_ledger(data).events), key=lambda each: each.id) == recorded
    for contract in sorted({each.contract for each in recorded})[::40]:
        found = [each for data in ledgers for each in read_ledger(data, frozenset([contract])).events]
        assert sorted(found, key=lambda each: each.id) == [each for each in recorded if each.contract == contract]


@needs_real_ledgers
def test_real_lake_object_reads_as_the_sdk_reads_it():
    data = decompress((REAL / "FCD285FF--53312000.xdr.zstd").read_bytes())
    assert read_batch(data) == sdk_batch(data)
