"""The log as readers page through it: filtered, in either order, at the same cost at any depth.

A log is loaded faster than it is analyzed, and its values are skewed, so no plan here rests on statistics.
Each query walks one index that we choose, and checks the other filters on what that gives.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct

from ledgerfold.indexer import postings, stored
from ledgerfold.indexer.contracts import Contracts
from ledgerfold.indexer.coverage import Coverage, Span
from ledgerfold.indexer.stellar.addresses import from_strkey
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import ORIGIN, Position, just_before, pack, unpack
from ledgerfold.indexer.stellar.values import addresses_in
from ledgerfold.schema.database import Database

WINDOW = 4_000  # index entries; the most that one search looks at, give or take a row of postings


class Filter(Struct, frozen=True):
    contract: str | None = None
    symbol: str | None = None
    address: str | None = None
    tx: str | None = None
    among: tuple[str, ...] | None = None  # symbols; checked on what the other filters find
    orphaned: bool = False  # those that a reorg cut off, in place of the rest


_TERMS = {"address": "%(address_term)s", "symbol": "%(symbol_term)s"}
_CHECKS = {
    "contract": "contract = %(contract)s",
    "symbol": "symbol = %(symbol)s",
    "among": "symbol = any(%(among)s)",
    "tx": "tx_hash = %(tx)s",
    "address": "(position(%(address)s in topics) > 0 or position(%(address)s in value) > 0)",
}
_EVENT_AT = "lateral (select * from ledgerfold.{} where position = at order by epoch offset 0) e"
_IN_SPAN = "position > %(after)s and position <= %(through)s"
# The planner cannot see this limit. It then expects to stop early, and so follows the index instead of sorting.
_UNTIL_ENOUGH = "limit (select null::bigint)"


class Feed:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.contracts = Contracts(database)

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
        entries = limit
        while span.after < span.through and len(events) < limit:
            found, window = await self.search(wanted, span, limit, descending=descending, entries=entries)
            entries *= 4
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
        return await stored.from_rows(rows, self.contracts)

    async def search(
        self, wanted: Filter, span: Span, limit: int, *, descending: bool = False, entries: int = WINDOW
    ) -> tuple[list[RawEvent], Span]:
        """A bounded amount of work: all the events in a window at the near end of the span, and that window."""
        values = await self._values(wanted)
        if values is None:
            return [], span
        driver, window = await self._sparsest(values | {"entries": min(entries, WINDOW)}, span, descending)
        filters, view = [name for name in _CHECKS if name in values], "orphans" if wanted.orphaned else "log"
        query = _query(view, driver, filters, "desc" if descending else "asc")
        rows = await self._database.rows(query, values | _bounds(window) | {"limit": limit}, binary=True)
        events = await stored.from_rows(rows, self.contracts)
        if len(events) >= limit:
            window = _as_far_as(events[-1].id, span, descending)
        if address := values.get("address"):  # its bytes may also stand inside a Bytes value, where they are none
            events = [e for e in events if any(address in addresses_in(xdr) for xdr in (e.value, *e.topics))]
        return events, window

    async def _values(self, wanted: Filter) -> dict[str, object] | None:
        """The filters as the log stores them, or None for a contract that it has never met."""
        values: dict[str, object] = {}
        if wanted.contract is not None:
            if not (numbers := await self.contracts.numbers([wanted.contract])):
                return None
            values["contract"] = numbers[wanted.contract]
        if wanted.symbol is not None:
            values |= {"symbol": wanted.symbol, "symbol_term": postings.symbol_term(wanted.symbol)}
        if wanted.among is not None:
            values["among"] = list(wanted.among)
        if wanted.address is not None:
            xdr = from_strkey(wanted.address)
            values |= {"address": xdr, "address_term": postings.address_term(xdr)}
        if wanted.tx is not None:
            tx_hash = bytes.fromhex(wanted.tx)
            values |= {"tx": tx_hash, "tx_prefix": int.from_bytes(tx_hash[:4], signed=True)}
        return values

    async def _sparsest(self, values: dict[str, object], span: Span, descending: bool) -> tuple[str | None, Span]:
        """The filter whose next entries reach furthest, and the window that they fill."""
        candidates = ["tx"] if "tx" in values else [name for name in (*_TERMS, "contract") if name in values]
        if not _TERMS.keys() & candidates:  # an index of the events themselves, whose walk stops at the limit
            return next(iter(candidates), None), span
        direction = "desc" if descending else "asc"
        # Each probe runs only if those before it, which tend to be sparser, did not run out of entries.
        probes = ", ".join(
            f"""lateral (select case when {f"p{n - 1}.at is not null" if n else "true"}
                         then ({_reach(name, direction)}) end as at offset 0) p{n}"""
            for n, name in enumerate(candidates)
        )
        [reached] = await self._database.rows(f"select * from {probes}", values | _bounds(span))
        if None in reached:
            return candidates[reached.index(None)], span
        furthest = (min if descending else max)(reached)
        return candidates[reached.index(furthest)], _as_far_as(unpack(furthest), span, descending)


def _as_far_as(position: Position, span: Span, descending: bool) -> Span:
    return Span(just_before(position), span.through) if descending else Span(span.after, position)


def _bounds(span: Span) -> dict[str, object]:
    return {"after": pack(span.after), "through": pack(span.through), **postings.blocks_of(span)}


def _of_contract(columns: str, table: str, direction: str) -> str:
    """With "any" and the contract in the order, only the contract's own index can answer."""
    return f"""select {columns} from ledgerfold.{table}
               where contract = any(array[(select %(contract)s::int)]) and {_IN_SPAN}
               order by contract {direction}, position {direction} {_UNTIL_ENOUGH}"""


def _reach(name: str, direction: str) -> str:
    if name in _TERMS:
        return postings.reach(_TERMS[name], direction)
    return f"""select position from ({_of_contract("contract, position", "events", direction)}) i
               order by contract {direction}, position {direction} offset %(entries)s limit 1"""


def _query(view: str, driver: str | None, filters: list[str], direction: str) -> str:
    order, checks = f"position {direction}", [_CHECKS[name] for name in filters]
    if driver in _TERMS:
        order = f"at {direction}"
        source = f"({postings.positions(_TERMS[driver], direction)}) p, {_EVENT_AT.format(view)}"
    elif driver == "contract":
        order = f"lead {direction}, {order}"
        source = f"({_of_contract('contract as lead, *', view, direction)}) e"
    else:
        found = f"{_IN_SPAN} order by {order} {_UNTIL_ENOUGH}"
        if driver == "tx":
            found = f"tx_prefix = any(array[(select %(tx_prefix)s::int)]) order by tx_prefix {_UNTIL_ENOUGH}"
            checks.append(_IN_SPAN)
        source = f"(select * from ledgerfold.{view} where {found}) e"
    return f"""select {stored.COLUMNS} from {source} where {" and ".join(checks) or "true"}
               order by {order} fetch first (%(limit)s) rows {"with ties" if view == "orphans" else "only"}"""
