"""Close times and hash-chained ledger headers, worked out only when asked for."""

import struct
from bisect import bisect_right
from hashlib import sha256
from operator import itemgetter

PROTOCOL = 28
SECONDS_PER_LEDGER = 5

# A LedgerHeader: version, previous hash, transaction set hash, close time, no upgrades or extension, result and
# bucket hashes, sequence, total coins, fee pool, inflation sequence, id pool, base fee, base reserve,
# transaction set size, skip list, no extension.
_HEADER = struct.Struct(">I 32s 32s Q 8x 64x I q 8x 4x 8x I I I 128x 4x")
_HASH_SIZE = 32


class Headers:
    """Marks pin the close time and salt of some ledgers. The rest follow from them, so empty ledgers cost nothing.

    A hash depends on every header before it. With a `span`, the chain starts afresh at each multiple of that many
    ledgers, which bounds the cost of a hash however far the history reaches.
    """

    def __init__(self, first: int, closed_at: int, salt: bytes, span: int = 2**32, protocol: int = PROTOCOL) -> None:
        self.first = first
        self._protocol = protocol
        self._span = span
        self._marks = [(first, closed_at, salt)]
        self._runs: dict[int, bytearray] = {}

    def mark(self, ledger: int, closed_at: int, salt: bytes) -> None:
        self._marks.append((ledger, closed_at, salt))

    def drop_after(self, ledger: int) -> None:
        self._marks = [mark for mark in self._marks if mark[0] <= ledger]
        self._runs.clear()

    def close_time(self, ledger: int) -> int:
        return self._time_and_salt(ledger)[0]

    def header(self, ledger: int) -> bytes:
        """The bare `LedgerHeader`."""
        start = max(self.first, ledger - ledger % self._span)
        # A run holds a stand-in for the hash before `start`, then each ledger's hash in turn.
        run = self._runs.setdefault(start, bytearray(sha256(b"before %d" % start).digest()))
        for each in range(start + len(run) // _HASH_SIZE - 1, ledger):
            run += sha256(self._pack(each, run[-_HASH_SIZE:])).digest()
        offset = (ledger - start) * _HASH_SIZE
        return self._pack(ledger, run[offset : offset + _HASH_SIZE])

    def hash(self, ledger: int) -> bytes:
        return sha256(self.header(ledger)).digest()

    def history_entry(self, ledger: int) -> bytes:
        """The `LedgerHeaderHistoryEntry`: the hash, the header and an empty extension."""
        return self.hash(ledger) + self.header(ledger) + bytes(4)

    def _pack(self, ledger: int, previous: bytearray) -> bytes:
        closed_at, salt = self._time_and_salt(ledger)
        return _HEADER.pack(self._protocol, previous, salt, closed_at, ledger, 10**18, 100, 5_000_000, 1000)

    def _time_and_salt(self, ledger: int) -> tuple[int, bytes]:
        following = bisect_right(self._marks, ledger, key=itemgetter(0))
        marked, marked_at, salt = self._marks[following - 1]
        closed_at = marked_at + (ledger - marked) * SECONDS_PER_LEDGER
        if following < len(self._marks):
            # A later mark may come sooner than the usual pace allows, and time must not run backwards.
            closed_at = max(marked_at, min(closed_at, self._marks[following][1]))
        return closed_at, salt
