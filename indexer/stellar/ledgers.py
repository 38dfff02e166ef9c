"""From the bytes of a `LedgerCloseMeta` to its events, with the ids and bytes that `getEvents` gives them."""

from collections.abc import Iterator
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from msgspec import Struct

from ledgerfold.indexer.stellar.addresses import to_strkey
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import LAST_OPERATION, LAST_TRANSACTION, position_at
from ledgerfold.schema.errors import LedgerfoldError

UNIFIED_EVENTS = 23  # the protocol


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
    """A `LedgerCloseMeta`, with the events of these contracts, or of all."""
    from stellar_sdk import xdr

    try:
        return _ledger(xdr.LedgerCloseMeta.from_xdr_bytes(data), contracts)
    except (ValueError, EOFError) as error:
        raise MalformedLedger(f"Not a readable ledger: {error}") from error


def read_batch(data: bytes, contracts: frozenset[str] | None = None) -> list[Ledger]:
    """A data lake's `LedgerCloseMetaBatch`, already decompressed. Its ledgers are exactly the range it declares."""
    from stellar_sdk import xdr

    try:
        return [_ledger(each, contracts) for each in xdr.LedgerCloseMetaBatch.from_xdr_bytes(data).ledger_close_metas]
    except (ValueError, EOFError) as error:
        raise MalformedLedger(f"Not a readable ledger: {error}") from error


def _ledger(meta: Any, contracts: frozenset[str] | None) -> Ledger:
    body = meta.v0 or meta.v1 or meta.v2
    header, hash = body.ledger_header.header, body.ledger_header.hash.hash
    if sha256(header.to_xdr_bytes()).digest() != hash:
        raise ValueError("its header does not match its hash")
    sequence, closed_at = (
        header.ledger_seq.uint32,
        datetime.fromtimestamp(header.scp_value.close_time.time_point.uint64, UTC),
    )
    events, counts = [], dict[tuple[int, int], int]()
    for number, each in enumerate(body.tx_processing, 1):
        for place, event in _placed(number, each.tx_apply_processing):
            index = counts[place] = counts.get(place, -1) + 1
            contract = to_strkey(b"\0\0\0\1" + event.contract_id.to_xdr_bytes()) if event.contract_id else ""
            if contracts is None or contract in contracts:
                events.append(
                    RawEvent(
                        position_at(sequence, *place, index),
                        sequence,
                        closed_at,
                        each.result.transaction_hash.hash.hex(),
                        event.body.v0.data.to_xdr_bytes(),
                        tuple(topic.to_xdr_bytes() for topic in event.body.v0.topics),
                        contract,
                        event.type.name.lower(),
                        each.result.result.result.code in (0, 1),
                    )
                )
    events.sort(key=lambda event: event.id)
    return Ledger(
        sequence, hash.hex(), header.previous_ledger_hash.hash.hex(), closed_at, header.ledger_version.uint32, events
    )


def _placed(number: int, meta: Any) -> Iterator[tuple[tuple[int, int], Any]]:
    if meta.v3 and meta.v3.soroban_meta:
        yield from (((number, 0), event) for event in meta.v3.soroban_meta.events)
    if meta.v4:
        for index, operation in enumerate(meta.v4.operations):
            yield from (((number, index), event) for event in operation.events)
        for each in meta.v4.events:
            yield [(0, 0), (number, LAST_OPERATION), (LAST_TRANSACTION, 0)][each.stage], each.event
