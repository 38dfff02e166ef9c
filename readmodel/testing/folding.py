"""The real fold, with every row in its cache and no database."""

from collections.abc import Collection, Coroutine, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from ledgerfold.indexer.coverage import Span
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import END, ORIGIN, Position
from ledgerfold.readmodel.cache import Key
from ledgerfold.readmodel.children import Child
from ledgerfold.readmodel.family import Family
from ledgerfold.readmodel.fold import Failure, Fold
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.tables import Row
from ledgerfold.readmodel.testing.events import CONTRACT, Given, Timeline, decode

R = TypeVar("R", bound=Row)
T = TypeVar("T")


class Quarantined(AssertionError):
    """An event could not be folded, in a test that did not expect it."""


class Folded:
    """A projection's tables after some events."""

    def __init__(self, projection: Projection, contract: str, settings: Mapping[str, str], strict: bool) -> None:
        self._projection, self._strict = projection, strict
        self._settings, self._timeline = projection.settings_from(settings), Timeline(contract)
        self._fold = Fold(projection, _NothingStored(), empty=True, decoder_of=lambda each: partial(decode, each))
        self._family = Family(self._fold, 0, [contract]) if Child in projection.row_types else None
        self._deployments = {contract: 0} if self._family else {}
        self._given = _Given()
        self.quarantine: list[Failure] = []  # for a projection that halts, the event that it stopped before

    def then(self, events: Iterable[Given]) -> "Folded":
        """Folds further events into the same tables."""
        placed = [self._timeline.add(each) for each in events]
        if not (self.quarantine and self._projection.halts):
            self.quarantine += _run(self._apply(placed))
        if self.quarantine and self._strict:
            reasons = "".join(f"\n  {each.symbol} at {each.id}: {reason}" for each, reason in self.quarantine[:10])
            raise Quarantined(
                f"{self._projection.name} could not fold {len(self.quarantine)} of the events. "
                f"If that is expected, pass strict=False and look at `quarantine`.{reasons}"
            )
        return self

    async def _apply(self, events: list[RawEvent]) -> list[Failure]:
        """With a factory there is one deployment, and a contract that it has not announced is not watched."""
        if family := self._family:
            self._given.events += events
            watched = [event for event in events if event.contract in family.members]
            return (await family.apply(watched, END, self._given, self._settings)).failures
        for event in events:
            self._deployments.setdefault(event.contract, len(self._deployments))
        return await self._fold.apply(events, self._deployments, self._settings)

    def rows(self, row_type: type[R], contract: str | None = None) -> list[R]:
        """In key order and untraced, to compare with rows that are written out. By default, each deployment's."""
        return [row.untraced() for row in self.traced_rows(row_type, contract)]

    def traced_rows(self, row_type: type[R], contract: str | None = None) -> list[R]:
        """With the ids of their events."""
        if row_type not in self._projection.row_types:
            raise LookupError(f"No handler of {self._projection.name} takes the table {row_type.__name__}.")
        [cache] = [cache for cache in self._fold.caches if cache.row_type is row_type]
        wanted = dict.fromkeys(number for each, number in self._deployments.items() if contract in (None, each))
        return [row for number in wanted for _, row in sorted(cache.rows[number].items()) if row]


def fold(
    projection: Projection,
    events: Iterable[Given] = (),
    *,
    contract: str = CONTRACT,
    settings: Mapping[str, str] | None = None,
    strict: bool = True,
) -> Folded:
    """`contract` emits the events that name none. While `strict`, a quarantined event raises Quarantined."""
    return Folded(projection, contract, settings or {}, strict).then(events)


class _Given:
    """Every event so far, as the source of children's."""

    def __init__(self) -> None:
        self.events: list[RawEvent] = []

    def scanned(self, contract: str) -> Span:
        return Span(ORIGIN, END)

    async def read(self, contracts: Collection[str], span: Span) -> tuple[list[RawEvent], Position]:
        wanted = set(contracts)
        return [e for e in self.events if e.contract in wanted and span.after < e.id <= span.through], span.through


class _NothingStored:
    async def load(self, row_type: type[Row], keys: Collection[Key]) -> Mapping[Key, Row]:
        return {}

    async def load_any(self, row_type: type[Row], limit: int) -> Mapping[Key, Row]:
        return {}


def _run(folding: Coroutine[Any, Any, T]) -> T:
    """It only ever pauses to let other tasks run, so it needs no event loop, and works inside one too."""
    try:
        while True:
            folding.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
