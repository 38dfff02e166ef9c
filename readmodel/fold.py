"""Runs a projection's handlers over events, in memory. Live folding and rebuilding both come through here."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ledgerfold.indexer.slices import in_slices
from ledgerfold.indexer.stellar.events import RawEvent, symbols
from ledgerfold.indexer.stellar.values import DecodeError, escape
from ledgerfold.readmodel.cache import Key, RowCache
from ledgerfold.readmodel.columns import Misfit
from ledgerfold.readmodel.events import Unrelated
from ledgerfold.readmodel.projection import Projection, is_tables
from ledgerfold.readmodel.rows import Rows, Turn
from ledgerfold.readmodel.tables import Row

MAX_CACHED_ROWS = 120_000
_MAX_UNREAD_ROWS = 5_000  # a table that no handler has read is not worth caching
_BATCH = 1_000


class Stored(Protocol):
    """Where rows that are not in the cache come from."""

    async def load(self, row_type: type[Row], keys: Collection[Key]) -> Mapping[Key, Row]: ...

    async def load_any(self, row_type: type[Row], limit: int) -> Mapping[Key, Row]: ...


class Failure(NamedTuple):
    event: RawEvent
    reason: str


class _Route(NamedTuple):
    decode: Callable[[RawEvent], Any]
    handle: Callable[..., None]
    tables: tuple[object, ...]


class Fold:
    def __init__(
        self,
        projection: Projection,
        stored: Stored,
        *,
        empty: bool,
        decoder_of: Callable[[Any], Callable[[RawEvent], Any]] = lambda event_type: event_type.__decode__,
    ) -> None:
        self.caches = [RowCache(row_type, whole=empty) for row_type in projection.row_types]
        self._stored, self._turn, self.halts = stored, Turn(), projection.halts
        self._maybe_small = set() if empty else set(self.caches)
        rows: dict[type[Row], Rows[Any]] = {cache.row_type: Rows(cache, self._turn) for cache in self.caches}
        self._routes: dict[str | None, list[_Route]] = {}
        for symbol, handlers in projection.handlers_by_symbol().items():
            for event_type, function, takes in handlers:
                tables = tuple(each(rows, self._turn) if is_tables(each) else rows[each] for each in takes)
                self._routes.setdefault(symbol, []).append(_Route(decoder_of(event_type), function, tables))

    async def apply(
        self, events: Sequence[RawEvent], deployments: Mapping[str, int], settings: object
    ) -> list[Failure]:
        """Folds the events, and returns those that have to be quarantined. One that halts stops at the first."""
        self._turn.settings = settings
        failures: list[Failure] = []
        async for batch in in_slices(events, _BATCH):
            failures += await self._until_nothing_is_missed(batch, deployments)
            if halted := failures and self.halts:
                self.undo()
                await self._until_nothing_is_missed(batch[: batch.index(failures[0].event)], deployments)
            self.keep()
            if halted:
                return failures[:1]
        return failures

    async def try_out(
        self, events: Sequence[RawEvent], deployments: Mapping[str, int], settings: object
    ) -> list[Failure]:
        """Folds all the events, even past a failure. `keep` or `undo` must follow."""
        self._turn.settings = settings
        return await self._until_nothing_is_missed(events, deployments)

    def keep(self) -> None:
        for cache in self.caches:
            cache.journal.clear()

    def undo(self) -> None:
        for cache in self.caches:
            cache.undo(0)

    def trim(self) -> None:
        """Bounds the memory."""
        for cache in self.caches:
            if not cache.was_read and cache.size > _MAX_UNREAD_ROWS:
                cache.evict()
        for cache in sorted(self.caches, key=lambda cache: -cache.size):
            if sum(each.size for each in self.caches) > MAX_CACHED_ROWS:
                cache.evict()

    async def _until_nothing_is_missed(
        self, batch: Sequence[RawEvent], deployments: Mapping[str, int]
    ) -> list[Failure]:
        """Handlers cannot wait, so a pass that misses rows only serves to name them. One query a table loads them."""
        while True:
            failures = [each async for some in in_slices(batch) for each in self._checked(some, deployments)]
            if not self._has_missed():
                return failures
            for cache in self.caches:
                cache.undo(0)
                if cache.missed:
                    await self._supply(cache)

    async def _supply(self, cache: RowCache) -> None:
        """A small table is loaded whole. Otherwise every batch that asks for an absent row would be folded twice."""
        if cache in self._maybe_small:
            self._maybe_small.remove(cache)
            too_many = MAX_CACHED_ROWS // 4 + 1
            if len(rows := await self._stored.load_any(cache.row_type, too_many)) < too_many:
                return cache.supply_whole(rows)
        return cache.supply(await self._stored.load(cache.row_type, cache.missed))

    def _has_missed(self) -> bool:
        return any(cache.missed for cache in self.caches)

    def _checked(self, events: Sequence[RawEvent], deployments: Mapping[str, int]) -> list[Failure]:
        """Checks the rows of many events at once, and goes event by event only to find whose row does not fit."""
        marks = [len(cache.journal) for cache in self.caches]
        failures = self._handle(events, deployments)
        if self._has_missed():
            return failures
        try:
            for cache, mark in zip(self.caches, marks, strict=True):
                cache.check(mark)
        except Misfit as misfit:
            for cache, mark in zip(self.caches, marks, strict=True):
                cache.undo(mark)
            if len(events) == 1:
                return [_failure(events[0], misfit)]
            return [failure for event in events for failure in self._checked([event], deployments)]
        return failures

    def _handle(self, events: Sequence[RawEvent], deployments: Mapping[str, int]) -> list[Failure]:
        failures, turn, drafted = [], self._turn, self._turn.drafted
        otherwise = self._routes.get(None)
        for raw in events:
            routes = self._routes.get(symbols[raw.topics[0]], otherwise) if raw.topics else otherwise
            if routes is None or (not raw.successful and raw.rolled_back):
                continue
            turn.deployment = deployment = deployments[raw.contract]
            try:
                _dispatch(raw, routes)
            except MemoryError:
                raise  # no fault of the event's
            except Exception as error:
                failures.append(_failure(raw, error))
            else:
                for cache, drafts in drafted.items():
                    cache.merge(deployment, drafts, raw.id)
            drafted.clear()
        return failures


def _dispatch(raw: RawEvent, routes: list[_Route]) -> None:
    objections: tuple[str, ...] = ()
    for decode, handle, tables in routes:
        try:
            event = decode(raw)
        except Unrelated:
            pass
        except DecodeError as objection:
            objections += (str(objection),)
        else:
            if not objections or event.__prefixes__:  # one with none stands only for events that nothing names
                return handle(event, *tables)
    if objections:
        raise DecodeError("; or ".join(dict.fromkeys(objections)))
    return None


def _failure(event: RawEvent, error: Exception) -> Failure:
    return Failure(event, escape(f"{type(error).__name__}: {error}"[:500].encode(errors="replace")))
