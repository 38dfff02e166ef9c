"""The log as readers page through it: filtered, in either order, at the same cost at any depth.

A log is loaded faster than it is analyzed, and its values are skewed, so no plan here rests on statistics.
Each query walks one index that we choose, and checks the other filters on what that gives.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct

from ledgerfold.indexer import stored
from ledgerfold.indexer.contracts import Contracts
from ledgerfold.indexer.coverage import Coverage, Span
from ledgerfold.indexer.stellar.addresses import from_strkey
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import ORIGIN, Position, just_before, pack, unpack
from ledgerfold.schema.database import Database

WINDOW = 4_000  # index entries


class Filter(Struct, frozen=True):
    contract: str | None = None
    symbol: str | None = None
    address: str | None = None
    tx: str | None = None
    among: tuple[str, ...] | None = None  # symbols; checked on what the other filters find
    orphaned: bool = False  # those that a reorg cut off, in place of the rest


class _Index(NamedTuple):
    """An index on (column, position)."""

    table: str
    column: str
    type: str


_INDEXES = {
    "address": _Index("mentions", "address", "int"),
    "symbol": _Index("events", "symbol", "text"),
    "contract": _Index("events", "contract", "int"),
}

_CHECKS = {
    "contract": "contract = %(contract)s",
    "symbol": "symbol = %(symbol)s",
    "among": "symbol = any(%(among)s)",
    "tx": "tx_hash = %(tx)s",
    "address": "(position(%(xdr)s in topics) > 0 or position(%(xdr)s in value) > 0)",
}
# Those bytes may also stand inside a Bytes value, where they are no address.
_MENTIONED = (
    "(select true from ledgerfold.mentions m where (m.address, m.position) = (%(address)s, e.position) limit 1)"
)
_EVENT_AT = "lateral (select * from ledgerfold.{} where position = at order by epoch offset 0) e"
_TX_PREFIX = "substr(tx_hash, 1, 7)"
_IN_SPAN = "position > %(after)s and position <= %(through)s"
# The planner cannot see this limit. It then expects to stop early, and so follows the index instead of sorting.
_UNTIL_ENOUGH = "limit (select null::bigint)"


class Feed:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._contracts = Contracts(database)

    async def page(
        self, coverage: Coverage, wanted: Filter, cursor: Position | None, limit: int, *, descending: bool = False
    ) -> list[RawEvent]:
        """The events beyond a cursor, and none past the horizon."""
        span = await self._orphans_span() if wanted.orphaned else Span(ORIGIN, coverage.horizon(wanted.contract))
        if cursor and descending:
            span = Span(span.after, ORIGIN if cursor == ORIGIN else min(span.through, just_before(cursor)))
        elif cursor:
            span = Span(max(cursor, span.after), span.through)
        return await self.within(span, wanted, limit, descending=descending)

    async def _orphans_span(self) -> Span:
        cuts = await self._database.rows("select cut, last_orphan from ledgerfold.epochs")
        after, through = min((cut for cut, _ in cuts), default=None), max((last for _, last in cuts), default=None)
        return Span(unpack(after), unpack(through)) if after and through else Span(ORIGIN, ORIGIN)

    async def within(
        self, span: Span, wanted: Filter, limit: int, *, descending: bool, keep: Callable[[RawEvent], bool] = bool
    ) -> list[RawEvent]:
        """The first events of a span. `keep` is a last check, for what only the decoded event can tell."""
        events: list[RawEvent] = []
        while span.after < span.through and len(events) < limit:
            found, window = await self.search(wanted, span, limit, descending=descending)
            if len(found) >= limit:  # the window may hold more
                window = Span(just_before(found[-1].id), found[-1].id)
            span = Span(span.after, window.after) if descending else Span(window.through, span.through)
            events += filter(keep, found)
        # Orphans of several reorgs can share an id, and a cursor could not point between them.
        return events[:limit] + [event for event in events[limit:] if event.id == events[limit - 1].id]

    async def at(self, positions: Sequence[Position]) -> list[RawEvent]:
        """In the order given. One that is not logged, or is orphaned, is left out."""
        if not positions:
            return []
        rows = await self._database.rows(
            f"""select {stored.COLUMNS} from unnest(%b::bytea[]) with ordinality wanted (at, number),
                {_EVENT_AT.format("log")} order by number""",
            [list(map(pack, positions))],
            binary=True,
        )
        return await stored.from_rows(rows, self._contracts)

    async def search(
        self, wanted: Filter, span: Span, limit: int, *, descending: bool = False
    ) -> tuple[list[RawEvent], Span]:
        """A bounded amount of work: the first events in a window at the near end of the span, and that window."""
        values = await self._values(wanted)
        if values is None:
            return [], span
        driver, window = await self._sparsest(values, span, descending)
        filters, view = [name for name in _CHECKS if name in values], "orphans" if wanted.orphaned else "log"
        query = _query(view, driver, filters, "desc" if descending else "asc")
        rows = await self._database.rows(query, values | _bounds(window) | {"limit": limit}, binary=True)
        return await stored.from_rows(rows, self._contracts), window

    async def _values(self, wanted: Filter) -> dict[str, object] | None:
        """The filters as the log stores them, or None for a contract that it has never met."""
        values: dict[str, object] = {}
        if wanted.contract is not None:
            if not (numbers := await self._contracts.numbers([wanted.contract])):
                return None
            values["contract"] = numbers[wanted.contract]
        if wanted.symbol is not None:
            values["symbol"] = wanted.symbol
        if wanted.among is not None:
            values["among"] = list(wanted.among)
        if wanted.address is not None:
            xdr = from_strkey(wanted.address)
            values |= {"address": stored.checksum(xdr), "xdr": xdr}
        if wanted.tx is not None:
            values["tx"] = bytes.fromhex(wanted.tx)
        return values

    async def _sparsest(self, values: dict[str, object], span: Span, descending: bool) -> tuple[str | None, Span]:
        """The filter whose next WINDOW entries reach furthest, and how far that is."""
        candidates = ["tx"] if "tx" in values else [name for name in _INDEXES if name in values]
        if len(candidates) < 2:
            return next(iter(candidates), None), span
        direction = "desc" if descending else "asc"
        # Each probe runs only if those before it, which tend to be sparser, did not run out of entries.
        probes = ", ".join(
            f"""lateral (select case when {f"p{n - 1}.at is not null" if n else "true"} then (
                    select at from ({_entries(name, direction)}) i order by lead {direction}, at {direction}
                    offset {WINDOW} limit 1) end as at offset 0) p{n}"""
            for n, name in enumerate(candidates)
        )
        [reached] = await self._database.rows(f"select * from {probes}", values | _bounds(span))
        end = span.after if descending else span.through
        reach = {name: unpack(at) if at else end for name, at in zip(candidates, reached, strict=True)}
        driver = (min if descending else max)(reach, key=reach.__getitem__)
        if not descending:
            return driver, Span(span.after, reach[driver])
        return driver, Span(end if reach[driver] == end else just_before(reach[driver]), span.through)


def _bounds(span: Span) -> dict[str, bytes]:
    return {"after": pack(span.after), "through": pack(span.through)}


def _entries(name: str, direction: str, columns: str = "", table: str | None = None) -> str:
    """With "any" and the column in the order, only that column's index can answer."""
    index = _INDEXES[name]
    return f"""select {index.column} as lead, position as at {columns} from ledgerfold.{table or index.table}
               where {index.column} = any(array[(select %({name})s::{index.type})]) and {_IN_SPAN}
               order by lead {direction}, at {direction} {_UNTIL_ENOUGH}"""


def _query(view: str, driver: str | None, filters: list[str], direction: str) -> str:
    order = f"lead {direction}, at {direction}"
    checks = [_CHECKS[name] for name in filters]
    if "address" in filters and driver != "address":
        checks.append(_MENTIONED)
    if driver == "address":
        source = f"""(select distinct on (lead, at) * from ({_entries(driver, direction)}) i order by {order}) m,
                     {_EVENT_AT.format(view)}"""
    elif driver in _INDEXES:
        source = f"({_entries(driver, direction, ', *', view)}) e"
    else:
        order = f"position {direction}"
        found = f"{_IN_SPAN} order by {order} {_UNTIL_ENOUGH}"
        if driver == "tx":
            found = f"{_TX_PREFIX} = any(array[substr(%(tx)s, 1, 7)]) order by {_TX_PREFIX} {_UNTIL_ENOUGH}"
            checks.append(_IN_SPAN)
        source = f"(select * from ledgerfold.{view} where {found}) e"
    return f"""select {stored.COLUMNS} from {source} where {" and ".join(checks) or "true"}
               order by {order} fetch first (%(limit)s) rows {"with ties" if view == "orphans" else "only"}"""
