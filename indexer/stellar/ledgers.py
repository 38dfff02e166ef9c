"""From the bytes of a `LedgerCloseMeta` to its events, with the ids and bytes that `getEvents` gives them."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, lru_cache
from hashlib import sha256
from operator import attrgetter

from msgspec import Struct

from ledgerfold.indexer.memo import Memo
from ledgerfold.indexer.stellar.addresses import from_strkey, to_strkey
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import LAST_LEDGER, LAST_OPERATION, LAST_TRANSACTION, position_at
from ledgerfold.indexer.stellar.walker import Span, Walker, Words, words_of
from ledgerfold.schema.errors import LedgerfoldError

UNIFIED_EVENTS = 23  # the protocol

_NEWEST_META = 4
_LAST_SECOND = 253_402_300_799  # of the year 9999
_SUCCESSES = (0, 1)  # txSUCCESS and txFEE_BUMP_INNER_SUCCESS
_EVENT_TYPES = ("system", "contract", "diagnostic")
_BATCH_HEAD = 3  # words: the first and last sequence, and the count of ledgers

_HASH, _HEADER = "LedgerHeaderHistoryEntry.hash", "LedgerHeaderHistoryEntry.header"
_PROTOCOL, _PREVIOUS_HASH = "LedgerHeader.ledgerVersion", "LedgerHeader.previousLedgerHash"
_SEQUENCE, _CLOSE_TIME = "LedgerHeader.ledgerSeq", "StellarValue.closeTime"
_TX_HASH, _RESULT, _META = "TransactionResultPair.transactionHash", "TransactionResult.result", "TransactionMeta"
_V3_EVENT, _OPERATION_EVENT = "SorobanTransactionMeta.events", "OperationMetaV2.events"
_OPERATION, _STAGE, _STAGED_EVENT = "TransactionMetaV4.operations", "TransactionEvent.stage", "TransactionEvent.event"
_CONTRACT, _TYPE = "ContractEvent.contractID", "ContractEvent.type"
_TOPIC, _VALUE = "ContractEvent.topics", "ContractEvent.data"

_strkeys = Memo(lambda id: to_strkey(b"\0\0\0\1" + id))


class MalformedLedger(LedgerfoldError):
    """The bytes are not a ledger that this version can read."""


class Ledger(Struct):
    sequence: int
    hash: str  # in hex, checked against the header's bytes
    previous_hash: str
    closed_at: datetime
    protocol: int
    events: list[RawEvent]  # in id order

    @property
    def has_stable_ids(self) -> bool:
        """Whether every source gives these ids. Older ledgers have more or fewer events, by how they were replayed."""
        return self.protocol >= UNIFIED_EVENTS


def read_ledger(data: bytes, contracts: frozenset[str] | None = None) -> Ledger:
    """A `LedgerCloseMeta`, with the events of these contracts, or of all.

    If its bytes hold none of their ids, only the header is read, and so only the header is checked.
    """
    with _refusing():
        return _read(data, words_of(data), 0, 1, contracts)[0]


def read_batch(data: bytes, contracts: frozenset[str] | None = None) -> list[Ledger]:
    """A data lake's `LedgerCloseMetaBatch`, already decompressed. Its ledgers are exactly the range it declares."""
    with _refusing():
        words = words_of(data)
        if len(words) < _BATCH_HEAD:
            raise ValueError("it is cut short")
        first, last, count = words[:_BATCH_HEAD]
        if not 0 < count == last - first + 1:
            raise ValueError(f"the batch of ledgers {first} to {last} says that it holds {count}")
        ledgers = _read(data, words, _BATCH_HEAD, count, contracts)
        for expected, ledger in enumerate(ledgers, first):
            if ledger.sequence != expected:
                raise ValueError(f"the batch holds ledger {ledger.sequence} in the place of {expected}")
        return ledgers


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise MalformedLedger(
            f"Not a readable ledger: {error}. Fetch it again, or upgrade Ledgerfold if the protocol is newer."
        ) from error


def _read(data: bytes, words: Words, start: int, count: int, contracts: frozenset[str] | None) -> list[Ledger]:
    has_wanted = contracts is None or _may_hold(data, contracts)
    ledgers = []
    for number in range(1, count + 1):
        ledgers.append(ledger := _header(data, words, start))
        if not has_wanted and number == count:  # the others are walked to find where the next begins
            return ledgers
        spans, start = _ledger_walker().walk(words, start)
        if has_wanted:
            ledger.events = sorted(_events(data, words, spans, ledger, contracts), key=attrgetter("id"))
    if start < len(words):
        raise ValueError(f"{4 * (len(words) - start)} bytes follow its end")
    return ledgers


def _may_hold(data: bytes, contracts: frozenset[str]) -> bool:
    """An id is 32 bytes at a multiple of 4, so it covers one of the 8-byte pieces that start every 24 bytes.

    Looking those up costs the same for one contract as for thousands.
    """
    return not _pieces_of(contracts).isdisjoint(memoryview(data)[: len(data) // 8 * 8].cast("Q")[::3])


@lru_cache(maxsize=8)
def _pieces_of(contracts: frozenset[str]) -> frozenset[int]:
    ids = (memoryview(from_strkey(contract)[4:]) for contract in contracts)
    return frozenset(id[offset : offset + 8].cast("Q")[0] for id in ids for offset in range(0, 24, 4))


def _header(data: bytes, words: Words, start: int) -> Ledger:
    spans = _ledger_walker().walk_to(_HEADER, words, start)
    fields = {mark: data[4 * first : 4 * end] for mark, first, end in spans}
    if sha256(fields[_HEADER]).digest() != fields[_HASH]:
        raise ValueError("its header does not match its hash")
    sequence, seconds, protocol = (int.from_bytes(fields[mark]) for mark in (_SEQUENCE, _CLOSE_TIME, _PROTOCOL))
    if sequence > LAST_LEDGER or seconds > _LAST_SECOND:
        raise ValueError(f"its sequence, {sequence}, or its close time, {seconds}, is out of range")
    closed_at = datetime.fromtimestamp(seconds, UTC)
    return Ledger(sequence, fields[_HASH].hex(), fields[_PREVIOUS_HASH].hex(), closed_at, protocol, [])


def _events(
    data: bytes, words: Words, spans: list[Span], ledger: Ledger, contracts: frozenset[str] | None
) -> Iterator[RawEvent]:
    """Numbered as the RPC numbers them: by place, and then by a count that includes the events not wanted."""
    counts: dict[tuple[int, int], int] = {}
    transaction = operation = stage = 0
    tx_hash, successful = "", False
    for mark, start, end in spans:
        if mark == _TX_HASH:
            transaction, operation, tx_hash = transaction + 1, 0, data[4 * start : 4 * end].hex()
        elif mark == _RESULT:
            successful = words[start] in _SUCCESSES
        elif mark == _OPERATION:
            operation += 1
            if operation > LAST_OPERATION:
                raise ValueError(f"a transaction has more than {LAST_OPERATION} operations")
        elif mark == _STAGE:
            stage = words[start]
        elif mark == _META:
            # A newer SDK would walk a newer meta, but not say where its events are.
            if words[start] > _NEWEST_META:
                raise ValueError(f"its transaction meta is version {words[start]}")
            if transaction >= LAST_TRANSACTION:
                raise ValueError(f"it has more than {LAST_TRANSACTION - 1} transactions")
        elif mark in (_OPERATION_EVENT, _STAGED_EVENT, _V3_EVENT):
            place = _place_of(stage, transaction) if mark == _STAGED_EVENT else (transaction, operation)
            index = counts[place] = counts.get(place, -1) + 1
            contract, type, topics, value = _contents(data, words, start)
            if type != "diagnostic" and (contracts is None or contract in contracts):
                id = position_at(ledger.sequence, *place, index)
                yield RawEvent(
                    id, ledger.sequence, ledger.closed_at, tx_hash, value, topics, contract, type, successful
                )


def _place_of(stage: int, transaction: int) -> tuple[int, int]:
    """The transaction and operation in the id of an event before all transactions, after its own, or after all."""
    places = ((0, 0), (transaction, LAST_OPERATION), (LAST_TRANSACTION, 0))
    if stage >= len(places):
        raise ValueError(f"TransactionEventStage has no value {stage}")
    return places[stage]


def _contents(data: bytes, words: Words, event: int) -> tuple[str, str, tuple[bytes, ...], bytes]:
    contract, type, topics, value = "", 0, [], b""
    for mark, start, end in _event_walker().walk(words, event).spans:
        if mark == _TOPIC:
            topics.append(data[4 * start : 4 * end])
        elif mark == _VALUE:
            value = data[4 * start : 4 * end]
        elif mark == _CONTRACT:
            contract = _strkeys[data[4 * start : 4 * end]]
        else:
            type = words[start]
    if type >= len(_EVENT_TYPES):
        raise ValueError(f"ContractEventType has no value {type}")
    return contract, _EVENT_TYPES[type], tuple(topics), value


@cache
def _ledger_walker() -> Walker:
    """No mark lies in `diagnosticEvents`, which repeats the events and adds those of failed calls."""
    header = {_HASH, _HEADER, _PROTOCOL, _PREVIOUS_HASH, _SEQUENCE, _CLOSE_TIME}
    events = {_V3_EVENT, _OPERATION_EVENT, _OPERATION, _STAGE, _STAGED_EVENT}
    return Walker("LedgerCloseMeta", header | events | {_TX_HASH, _RESULT, _META})


@cache
def _event_walker() -> Walker:
    return Walker("ContractEvent", {_CONTRACT, _TYPE, _TOPIC, _VALUE})
