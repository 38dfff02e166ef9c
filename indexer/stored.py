"""An event as a row of the log, in both directions."""

import struct
import zlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from ledgerfold.indexer.contracts import Contracts
from ledgerfold.indexer.memo import Memo
from ledgerfold.indexer.slices import in_slices
from ledgerfold.indexer.stellar.events import RawEvent, symbols
from ledgerfold.indexer.stellar.position import ledger_of, pack, unpack
from ledgerfold.indexer.stellar.values import ADDRESS_KIND, addresses_in
from ledgerfold.schema.database import Connection

COLUMNS = "closed_at, contract, epoch, type, successful, position, tx_hash, symbol, topics, value"
TYPES = {"contract": 0, "system": 1, "imported": 2}
_TYPE_NAMES = tuple(TYPES)

# Binary COPY: a row is its number of fields, then each field behind its length. It is packed here
# because psycopg's row-by-row writer costs more than all the rest of an append.
_COPY_HEAD, _COPY_TAIL = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_fixed_fields = struct.Struct(">h iq ii ih ih i? i12s i32s").pack
_length = struct.Struct(">i").pack
_NULL = _length(-1)
_POSTGRES_EPOCH, _MICROSECOND = datetime(2000, 1, 1, tzinfo=UTC), timedelta(microseconds=1)

_pack_topics = msgspec.msgpack.Encoder().encode
_unpack_topics = msgspec.msgpack.Decoder(tuple[bytes, ...]).decode


def checksum(address_xdr: bytes) -> int:
    """How `mentions` names an address."""
    return zlib.crc32(address_xdr) - 2**31


def _symbol_field(topic: bytes) -> bytes:
    symbol = symbols[topic]
    return _NULL if symbol is None else _length(len(text := symbol.encode())) + text


def _mention_heads(xdr: bytes) -> tuple[bytes, ...]:
    """A row of `mentions` for each address, up to where the position goes."""
    return tuple([struct.pack(">h ii i", 2, 4, checksum(address), 12) for address in addresses_in(xdr)])


_symbol_fields, _mentions = Memo(_symbol_field), Memo(_mention_heads)


class Encoded(NamedTuple):
    events: bytes
    mentions: bytes


async def encode(events: Sequence[RawEvent], contracts: Mapping[str, int], epoch: int) -> Encoded:
    parts = [_to_copy(some, contracts, epoch) async for some in in_slices(events)]
    # Sorted, mentions reach each page of their index once, which takes Postgres a third less time.
    mentions = sorted(chain.from_iterable(mentioned for _, mentioned in parts))
    return Encoded(b"".join(rows for rows, _ in parts), b"".join(mentions))


async def insert(connection: Connection, encoded: Encoded) -> None:
    for target, rows in zip((f"events ({COLUMNS})", "mentions (address, position)"), encoded, strict=True):
        async with connection.cursor().copy(f"copy ledgerfold.{target} from stdin (format binary)") as copy:
            for part in (_COPY_HEAD, rows, _COPY_TAIL):
                await copy.write(part)


def _to_copy(events: Sequence[RawEvent], contracts: Mapping[str, int], epoch: int) -> tuple[bytes, list[bytes]]:
    """The rows for `events` and those for `mentions`, where an address that is named twice comes twice."""
    rows: list[bytes] = []
    mentions: list[bytes] = []
    closed_at, microseconds = None, 0
    for event in events:
        if event.closed_at != closed_at:
            closed_at, microseconds = event.closed_at, (event.closed_at - _POSTGRES_EPOCH) // _MICROSECOND
        position, topics, value = pack(event.id), _pack_topics(event.topics), event.value
        rows += (
            _fixed_fields(
                10, 8, microseconds, 4, contracts[event.contract], 2, epoch, 2, TYPES.get(event.type, 0),
                1, event.successful, 12, position, 32, bytes.fromhex(event.tx_hash),
            ),
            _symbol_fields[event.topics[0]] if event.topics else _NULL,
            _length(len(topics)), topics,
            _length(len(value)), value,
        )  # fmt: skip
        for topic in event.topics:
            for head in _mentions[topic]:
                mentions.append(head + position)
        if ADDRESS_KIND in value:  # values seldom repeat, so they would only crowd the memo
            mentions += [head + position for head in _mention_heads(value)]
    return b"".join(rows), mentions


async def from_rows(rows: Sequence[tuple[Any, ...]], contracts: Contracts) -> list[RawEvent]:
    """Takes rows of `COLUMNS`."""
    ids = await contracts.ids({row[1] for row in rows})
    return [
        RawEvent(
            (event_id := unpack(position)),
            ledger_of(event_id),
            closed_at,
            tx_hash.hex(),
            value,
            _unpack_topics(topics),
            ids[contract],
            _TYPE_NAMES[type_code],
            successful,
        )
        for closed_at, contract, _, type_code, successful, position, tx_hash, _, topics, value in rows
    ]
