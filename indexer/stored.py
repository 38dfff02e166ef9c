"""An event as a row of the log, in both directions."""

import struct
from binascii import a2b_hex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any, NamedTuple
from zlib import crc32

import msgspec

from ledgerfold.indexer import postings
from ledgerfold.indexer.contracts import Contracts
from ledgerfold.indexer.memo import Memo
from ledgerfold.indexer.slices import in_slices
from ledgerfold.indexer.stellar.events import RawEvent, symbols
from ledgerfold.indexer.stellar.position import ledger_of, pack, unpack
from ledgerfold.schema.database import Connection

COLUMNS = "closed_at, contract, type, successful, position, tx_hash, topics, value"  # all that makes an event
_WRITTEN = "closed_at, contract, epoch, type, successful, position, tx_prefix, tx_hash, symbol, topics, value"
TYPES = {"contract": 0, "system": 1, "imported": 2}
_TYPE_NAMES = tuple(TYPES)

# Binary COPY: a row is its number of fields, then each field behind its length. It is packed here
# because psycopg's row-by-row writer costs more than all the rest of an append.
_COPY_HEAD, _COPY_TAIL = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_fixed_fields = struct.Struct(">h iq ii ih ih i? i12s i4s i32s").pack
_length = struct.Struct(">i").pack
_ledger_at = struct.Struct(">i").unpack_from
_NULL = _length(-1)
_POSTGRES_EPOCH, _MICROSECOND = datetime(2000, 1, 1, tzinfo=UTC), timedelta(microseconds=1)

_RECEIPT_SIZE = 1000  # events

_to_msgpack = msgspec.msgpack.Encoder().encode
_unpack_topics = msgspec.msgpack.Decoder(tuple[bytes, ...]).decode


def _symbol_field(topic: bytes) -> tuple[bytes, int | None]:
    """With its term."""
    if (symbol := symbols[topic]) is None:
        return _NULL, None
    return _length(len(text := symbol.encode())) + text, crc32(text)


_symbol_fields = Memo(_symbol_field)


class _Receipt(NamedTuple):
    epoch: int
    first_ledger: int
    last_ledger: int
    contracts: str  # as an array's text
    hash: bytes
    positions: bytes


class Encoded(NamedTuple):
    events: bytes
    postings: bytes
    receipts: list[_Receipt]


def receipt_hash(events: Sequence[RawEvent]) -> bytes:
    """SHA-256 of these fields in MessagePack's shortest forms. Receipts are kept for ever, so this may never change.

    It owes nothing to how rows are laid out, and costs a fraction of a digest, which can wait.
    """
    fields = [
        (e.id, e.closed_at, e.contract, a2b_hex(e.tx_hash), TYPES.get(e.type, 0), e.successful, e.topics, e.value)
        for e in events
    ]
    return sha256(_to_msgpack(fields)).digest()


async def encode(events: Sequence[RawEvent], contracts: Mapping[str, int], epoch: int) -> Encoded:
    """Takes events that are in order."""
    event_rows, posting_rows = [_COPY_HEAD], [_COPY_HEAD]
    positions: list[bytes] = []
    for block, some in postings.by_block(events):
        found: defaultdict[int, list[bytes]] = defaultdict(list)
        event_rows += [_to_copy(part, contracts, epoch, found, positions) async for part in in_slices(some)]
        # Sorted, terms reach each page of their index once, which takes Postgres a third less time.
        posting_rows += [postings.to_copy(block, found, part) async for part in in_slices(sorted(found), 3000)]
    receipts = await receipts_for(events, positions, contracts, epoch)
    return Encoded(b"".join([*event_rows, _COPY_TAIL]), b"".join([*posting_rows, _COPY_TAIL]), receipts)


async def insert(connection: Connection, encoded: Encoded, page: int | None = None) -> None:
    for target, rows in zip((f"events ({_WRITTEN})", "postings"), encoded[:2], strict=True):
        async with connection.cursor().copy(f"copy ledgerfold.{target} from stdin (format binary)") as copy:
            await copy.write(rows)
    if encoded.receipts:
        await insert_receipts(connection, encoded.receipts, page)


async def receipts_for(
    events: Sequence[RawEvent], positions: Sequence[bytes], contracts: Mapping[str, int], epoch: int
) -> list[_Receipt]:
    receipts = []
    async for run in in_slices(range(len(events)), _RECEIPT_SIZE):
        some, packed = events[run[0] : run[-1] + 1], b"".join(positions[run[0] : run[-1] + 1])
        named = {event.contract for event in some} if len(contracts) > 1 else contracts
        numbers = ",".join(str(contracts[each]) for each in named)
        first, last = ledger_of(some[0].id), ledger_of(some[-1].id)
        receipts.append(_Receipt(epoch, first, last, f"{{{numbers}}}", receipt_hash(some), packed))
    return receipts


async def insert_receipts(connection: Connection, receipts: Sequence[_Receipt], page: int | None = None) -> None:
    await connection.execute(
        """with written as (
               insert into ledgerfold.receipts (page, epoch, ledgers, contracts, hash, positions)
               select %b::bigint, epoch, int8range(low, high, '[]'), contracts::int[], hash, positions
               from unnest(%b::int[], %b::int[], %b::int[], %b::text[], %b::bytea[], %b::bytea[])
                   r (epoch, low, high, contracts, hash, positions)
               returning id, length(positions) / 12)
           insert into ledgerfold.unsealed (receipt, events) table written""",
        [page, *map(list, zip(*receipts, strict=True))],
    )


def _to_copy(
    events: Sequence[RawEvent],
    contracts: Mapping[str, int],
    epoch: int,
    found: defaultdict[int, list[bytes]],
    positions: list[bytes],
) -> bytes:
    """The rows for `events`. Adds each position to `positions`, and to `found` once for each time a term occurs."""
    rows: list[bytes] = []
    closed_at, microseconds = None, 0
    for event in events:
        if event.closed_at != closed_at:
            closed_at, microseconds = event.closed_at, (event.closed_at - _POSTGRES_EPOCH) // _MICROSECOND
        position, tx_hash, topics, value = pack(event.id), a2b_hex(event.tx_hash), event.topics, event.value
        packed_topics = _to_msgpack(topics)
        symbol, term = _symbol_fields[topics[0] if topics else b""]
        rows += (
            _fixed_fields(
                11, 8, microseconds, 4, contracts[event.contract], 2, epoch, 2, TYPES.get(event.type, 0),
                1, event.successful, 12, position, 4, tx_hash, 32, tx_hash,
            ),
            symbol,
            _length(len(packed_topics)), packed_topics,
            _length(len(value)), value,
        )  # fmt: skip
        positions.append(position)
        if term is not None:
            found[term].append(position)
        for address in postings.find_addresses(packed_topics + value):
            found[crc32(address)].append(position)
    return b"".join(rows)


async def from_rows(rows: Sequence[tuple[Any, ...]], contracts: Contracts) -> list[RawEvent]:
    """Takes rows of `COLUMNS`."""
    ids = await contracts.ids({row[1] for row in rows})
    return [
        RawEvent(
            unpack(position),
            _ledger_at(position)[0],
            closed_at,
            tx_hash.hex(),
            value,
            _unpack_topics(topics),
            ids[contract],
            _TYPE_NAMES[type_code],
            successful,
        )
        for closed_at, contract, type_code, successful, position, tx_hash, topics, value in rows
    ]
