"""Reading events back under the receipts that their appends left, which is how a later change shows.

In this package's SQL, `offset 0` keeps a subquery a look-up for each row, whatever the statistics say, and
`positions || ''` reads a stored value once rather than for each slice of it.
"""

from collections import defaultdict
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

import msgspec

from ledgerfold.indexer import stored
from ledgerfold.indexer.audit.hashing import hash_of, line_of
from ledgerfold.indexer.contracts import Contracts
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import END, Position, unpack
from ledgerfold.schema.database import Database

_MARK = 4  # bytes


class Seal(NamedTuple):
    """Of one contract's events in a ledger or a bucket."""

    events: int
    hash: bytes


class Proof(NamedTuple):
    seals: dict[tuple[int, int], Seal]  # by contract number and ledger
    lines: dict[int, list[bytes]]  # by receipt, for those that match
    differences: dict[int, str]  # by receipt, for those that do not; in chain order

    def seal_columns(self) -> list[list[object]]:
        """Contracts, ledgers, counts and hashes, for `unnest`."""
        return list(map(list, zip(*((*key, *seal) for key, seal in sorted(self.seals.items())), strict=True)))


class _Difference(Exception):
    pass


async def prove(database: Database, receipts: Sequence[int]) -> Proof:
    """Seals for the ledgers that these receipts touch, from no event but those that match a receipt.

    A page may end inside a ledger, so the receipts that could hold the rest of one are read too.
    """
    near = await database.rows(
        """select id, epoch, hash, positions,
               (select min(encode(cut, 'hex')) from ledgerfold.epochs where epoch > r.epoch)
           from ledgerfold.receipts r where id = any(%(ids)s::bigint[] || array(
               select other.id from ledgerfold.receipts own, lateral (
                   select id, contracts from ledgerfold.receipts where ledgers && own.ledgers offset 0) other
               where own.id = any(%(ids)s::bigint[]) and other.contracts && own.contracts))
           order by substr(positions, 1, 12)""",
        {"ids": list(receipts)},
        binary=True,
    )
    proof, contracts = Proof({}, {}, {}), Contracts(database)
    ledgers: defaultdict[tuple[str, int], list[bytes]] = defaultdict(list)
    touched: set[tuple[str, int]] = set()
    for receipt, epoch, expected, positions, cut in near:
        try:
            events = await _read(database, contracts, epoch, positions)
            lines = list(map(line_of, events))
            if stored.receipt_hash(events) != expected:
                raise _Difference(await _name_change(database, receipt, events, lines))
        except _Difference as difference:
            proof.differences[receipt] = str(difference)
            continue
        proof.lines[receipt] = lines
        last: Position = unpack(bytes.fromhex(cut)) if cut else END
        for event, line in zip(events, lines, strict=True):
            if event.id <= last:  # the rest are orphans
                ledgers[event.contract, event.ledger].append(line)
        if receipt in receipts:
            touched.update((event.contract, event.ledger) for event in events)
    numbers = await contracts.numbers({contract for contract, _ in touched})
    for contract, ledger in touched & ledgers.keys():
        lines = sorted(ledgers[contract, ledger])  # a line starts with its event's id
        proof.seals[numbers[contract], ledger] = Seal(len(lines), hash_of(lines))
    return proof


def marks_of(lines: Sequence[bytes]) -> bytes:
    return b"".join([sha256(line).digest()[:_MARK] for line in lines])


async def _read(database: Database, contracts: Contracts, epoch: int, positions: bytes) -> list[RawEvent]:
    found = await database.rows(
        f"""select {stored.COLUMNS}, symbol, tx_prefix, at
            from (select n, substr(%(positions)b, n, 12) as at from generate_series(1, length(%(positions)b), 12) n) p
            left join lateral (select * from ledgerfold.events where position = at and epoch = %(epoch)s offset 0) e
            on true order by n""",
        {"positions": positions, "epoch": epoch},
        binary=True,
    )
    if missing := next((row for row in found if row[0] is None), None):
        raise _Difference(f"Event {unpack(missing[-1])} was appended, and is no longer in the log.")
    events: list[RawEvent] = []
    try:
        events = await stored.from_rows([row[:-3] for row in found], contracts)
    except (msgspec.DecodeError, LookupError):
        for row in found:
            try:
                await stored.from_rows([row[:-3]], contracts)
            except (msgspec.DecodeError, LookupError):
                raise _Difference(_changed(unpack(row[-1]))) from None
    for event, (*_, symbol, tx_prefix, _) in zip(events, found, strict=True):  # filters go by these two columns
        if symbol != event.symbol or f"{tx_prefix % 2**32:08x}" != event.tx_hash[:8] or len(event.tx_hash) != 64:
            raise _Difference(_changed(event.id))
    return events


async def _name_change(database: Database, receipt: int, events: Sequence[RawEvent], lines: Sequence[bytes]) -> str:
    for (marks,) in await database.rows("select marks from ledgerfold.marks where receipt = %s", [receipt]):
        for number, (event, line) in enumerate(zip(events, lines, strict=True)):
            if not marks.startswith(marks_of([line]), number * _MARK):
                return _changed(event.id)
    if len(events) == 1:
        return _changed(events[0].id)
    return f"One of the {len(events):,} events appended together from {events[0].id} to {events[-1].id} was changed."


def _changed(position: Position) -> str:
    return f"Event {position} was changed after it was appended."
