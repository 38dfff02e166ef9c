"""The real fold, with every row in its cache and no database."""

from collections.abc import Collection, Coroutine, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from ledgerfold.readmodel.cache import Key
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
        self._deployments: dict[str, int] = {}
        self.quarantine: list[Failure] = []  # for a projection that halts, the event that it stopped before

    def then(self, events: Iterable[Given]) -> "Folded":
        """Folds further events into the same tables."""
        placed = [self._timeline.add(each) for each in events]
        for event in placed:
            self._deployments.setdefault(event.contract, len(self._deployments))
        if not (self.quarantine and self._projection.halts):
            self.quarantine += _run(self._fold.apply(placed, self._deployments, self._settings))
        if self.quarantine and self._strict:
            reasons = "".join(f"\n  {each.symbol} at {each.id}: {reason}" for each, reason in self.quarantine[:10])
            raise Quarantined(
                f"{self._projection.name} could not fold {len(self.quarantine)} of the events. "
                f"If that is expected, pass strict=False and look at `quarantine`.{reasons}"
            )
        return self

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
