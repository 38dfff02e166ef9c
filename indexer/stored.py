"""An event as a row of the log, in both directions."""

import struct
import zlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from ledgerfold.indexer.contracts import Contracts
from ledgerfold.indexer.memo import Memo
from ledgerfold.indexer.stellar.events import RawEvent, symbols
from ledgerfold.indexer.stellar.position import ledger_of, pack, unpack
from ledgerfold.indexer.stellar.values import addresses_in

COLUMNS = "closed_at, contract, epoch, system, successful, position, tx_hash, symbol, topics, value"

# Binary COPY: a row is its number of fields, then each field behind its length. It is packed here
# because psycopg's row-by-row writer costs more than all the rest of an append.
COPY_HEAD, COPY_TAIL = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_fixed_fields = struct.Struct(">h iq ii ih i? i? i12s i32s").pack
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


def to_copy(events: Sequence[RawEvent], contracts: Mapping[str, int], epoch: int) -> tuple[bytes, bytes]:
    """The rows for `events` and those for `mentions`."""
    rows: list[bytes] = []
    mentions: list[bytes] = []
    closed_at, microseconds = None, 0
    for event in events:
        if event.closed_at != closed_at:
            closed_at, microseconds = event.closed_at, (event.closed_at - _POSTGRES_EPOCH) // _MICROSECOND
        position, topics, value = pack(event.id), _pack_topics(event.topics), event.value
        rows += (
            _fixed_fields(
                10, 8, microseconds, 4, contracts[event.contract], 2, epoch, 1, event.type == "system",
                1, event.successful, 12, position, 32, bytes.fromhex(event.tx_hash),
            ),
            _symbol_fields[event.topics[0]] if event.topics else _NULL,
            _length(len(topics)), topics,
            _length(len(value)), value,
        )  # fmt: skip
        heads = set(_mention_heads(value))  # values seldom repeat, so they would only crowd the memo
        for topic in event.topics:
            heads.update(_mentions[topic])
        for head in heads:
            mentions += (head, position)
    return b"".join(rows), b"".join(mentions)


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
            "system" if system else "contract",
            successful,
        )
        for closed_at, contract, _, system, successful, position, tx_hash, _, topics, value in rows
    ]
