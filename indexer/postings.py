"""The index by symbol and by address: for each of these terms, the positions of the events that have it.

An index entry costs Postgres as much as an event does, so the events of one append share theirs. A row lists a
term's positions in order, and stays within one block of ledgers. Appends overlap, as two contracts' streams do, so
rows overlap too; but the block says which ones a reader must look at.
"""

import re
import struct
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from zlib import crc32

from ledgerfold.indexer.coverage import Span
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import ledger_of, position_at

BLOCK = 256  # ledgers
_LONGEST_ROW = 128 * 12  # bytes: Postgres would try to compress a row of 2 kB

_row_head = struct.Struct(">h iI ii i").pack

# What follows the kind of an address, as far as the shortest one goes. Decoding would take five times as long as
# this search, which finds every address, and now and then bytes that only look like one.
_ADDRESS_SIZE = 36
find_addresses = re.compile(rb"\x12(?<=\0\0\0\x12)(?=(.{%d}))" % _ADDRESS_SIZE, re.DOTALL).findall


def symbol_term(symbol: str) -> int:
    return _term(symbol.encode())


def address_term(xdr: bytes) -> int:
    return _term(xdr[:_ADDRESS_SIZE])


def _term(name: bytes) -> int:
    """As Postgres has it. It is only a checksum, so a reader confirms each match."""
    return int.from_bytes(crc32(name).to_bytes(4), signed=True)


def by_block(events: Sequence[RawEvent]) -> Iterator[tuple[int, Sequence[RawEvent]]]:
    """Takes events that are in order."""
    start = 0
    while start < len(events):
        block = ledger_of(events[start].id) // BLOCK
        end = bisect_left(events, position_at((block + 1) * BLOCK), start, key=attrgetter("id"))
        yield block, events[start:end]
        start = end


def to_copy(block: int, postings: Mapping[int, list[bytes]], terms: Sequence[int]) -> bytes:
    """These terms' rows, for a binary COPY. Here a term is its plain CRC-32, which has no sign."""
    rows: list[bytes] = []
    for term in terms:
        positions = b"".join(postings[term])
        while len(positions) > _LONGEST_ROW:
            rows += _row_head(3, 4, term, 4, block, _LONGEST_ROW), positions[:_LONGEST_ROW]
            positions = positions[_LONGEST_ROW:]
        rows += _row_head(3, 4, term, 4, block, len(positions)), positions
    return b"".join(rows)


def blocks_of(span: Span) -> dict[str, int]:
    """What the queries below need, beside the span's packed `after` and `through`."""
    return {"first_block": ledger_of(span.after) // BLOCK, "last_block": ledger_of(span.through) // BLOCK}


_FIRST, _LAST = "substr(positions, 1, 12)", "substr(positions, length(positions) - 11)"
_OF_SPAN = "block between %(first_block)s and %(last_block)s"


def _rows(term: str, blocks: str, direction: str = "asc") -> str:
    """With "any", the order and a limit that it cannot see, the planner follows the index whatever it estimates."""
    return f"""select * from ledgerfold.postings where term = any(array[(select {term}::int)]) and {blocks}
               order by term {direction}, block {direction} limit (select null::bigint)"""


def reach(term: str, direction: str) -> str:
    """A query for a position about `entries` of the term's events into the span. Gives no row if there are fewer."""
    near, order = _FIRST if direction == "asc" else _LAST, f"term {direction}, block {direction}"
    return f"""select at from (
                   select at, sum(size) over (order by {order} rows unbounded preceding) - size as passed
                   from (select distinct on (term, block) term, block from ({_rows(term, _OF_SPAN, direction)}) r
                         order by {order}) b,
                   lateral (select {near} as at, length(positions) / 12 as size
                            from ({_rows(term, "block = b.block")}) r
                            where {near} > %(after)s and {near} <= %(through)s order by at {direction}) p
               ) counted where passed >= %(entries)s limit 1"""


def positions(term: str, direction: str) -> str:
    """A query for all of the term's positions in the span, which must be a short one."""
    return f"""select distinct on (at) at
               from (select substr(positions, generate_series(1, length(positions), 12), 12) as at
                     from ({_rows(term, _OF_SPAN)}) r where {_LAST} > %(after)s and {_FIRST} <= %(through)s) p
               where at > %(after)s and at <= %(through)s order by at {direction}"""
