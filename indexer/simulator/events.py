"""Closed events, kept as the JSON that is served, and indexed by contract."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import chain

import msgspec

from ledgerfold.indexer.stellar.position import Position


class Heading(msgspec.Struct, rename="camel"):
    """The parts of a rendered event that ordering and filters look at."""

    id: Position
    type: str
    contract_id: str
    topic: list[str] = []


heading_of = msgspec.json.Decoder(Heading).decode


class Events:
    """An event's row is its number in chain order. Nothing is held per event but its JSON and its row."""

    def __init__(self) -> None:
        self.rendered: list[bytes] = []
        self._rows_of: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        self._buffer = bytearray()
        self._encode_into = msgspec.json.Encoder().encode_into

    def append(self, contract: str, event: object) -> None:
        # Copying out of one buffer gives exact sizes, where `encode` would leave slack in every event.
        self._encode_into(event, self._buffer)
        self._rows_of[contract].append(len(self.rendered))
        self.rendered.append(bytes(self._buffer))

    def row_at(self, position: Position) -> int:
        """The row of the first event at or after this position."""
        return bisect_left(self.rendered, position, key=lambda event: heading_of(event).id)

    def drop_from(self, position: Position) -> None:
        row = self.row_at(position)
        del self.rendered[row:]
        for rows in self._rows_of.values():
            del rows[bisect_left(rows, row) :]

    def rows(self, contracts: Collection[str] | None, start: int, stop: int, limit: int) -> Sequence[int]:
        """The first `limit` rows in `[start, stop)` that belong to these contracts; None means any."""
        if contracts is None:
            return range(start, stop)[:limit]
        indexes = [(rows, bisect_left(rows, start)) for each in contracts if (rows := self._rows_of.get(each))]

        def count_before(row: int) -> int:
            return sum(bisect_left(rows, row, first) - first for rows, first in indexes)

        # Finding the page's end first means that only its own rows are merged.
        end = bisect_left(range(stop), limit, key=count_before)
        return sorted(chain.from_iterable(rows[first : bisect_left(rows, end, first)] for rows, first in indexes))
