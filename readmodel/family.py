"""The order in which a factory's events and its children's are folded. Nothing here knows of Postgres.

It is chain order, except that a child's earlier events of the ledger that announces it follow the announcement.
Only folding tells which events announce, so a window is folded on a guess, and again until the guess comes true.
Each pass is right up to its first wrong guess and corrects that one. Most windows announce nothing and take one pass,
and the others take one more for each generation, however many children there are.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from ledgerfold.indexer.coverage import Span
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import ORIGIN, Position, end_of, just_before, ledger_of
from ledgerfold.readmodel.children import Child
from ledgerfold.readmodel.fold import Failure, Fold


class Source(Protocol):
    """Where children's events come from."""

    def scanned(self, contract: str) -> Span | None: ...

    async def read(self, contracts: Collection[str], span: Span) -> tuple[list[RawEvent], Position]:
        """Their first events in the span, in order, and the position that those are complete up to."""


class Announcement(NamedTuple):
    child: str
    at: Position  # the furthest event folded by then. A checkpoint before it has neither it nor its constructor's

    @property
    def start(self) -> Position:
        return end_of(ledger_of(self.at) - 1)

    def reach(self, scanned: Span | None) -> Position:
        """How far the fold can go, with this much of the child scanned."""
        return max(just_before(self.at), scanned.through if scanned and scanned.after <= self.start else ORIGIN)


class Folded(NamedTuple):
    events: list[RawEvent]
    through: Position
    failures: list[Failure]  # of a projection that halts: the one that it stopped before
    announced: list[Announcement]  # in order, with those that were seen beyond `through`


class Family:
    """One deployment and its children."""

    def __init__(self, fold: Fold, deployment: int, members: Collection[str]) -> None:
        self._fold, self._deployment = fold, deployment
        self._children = next(cache for cache in fold.caches if cache.row_type is Child)
        self.members = set(members)

    async def apply(self, events: Sequence[RawEvent], through: Position, source: Source, settings: object) -> Folded:
        """Takes the members' events up to a position. It stops short where a new child is not scanned or read."""
        guess: dict[str, Position] = {}  # the id of the event that announces each new child
        read: dict[str, list[RawEvent]] = {}
        seen: dict[str, Announcement] = {}
        halt: list[Failure] = []
        while True:
            order = _in_order(events, guess, read, through)
            deployments = dict.fromkeys({event.contract for event in order}, self._deployment)
            failures = await self._fold.try_out(order, deployments, settings)
            found = self._announced()
            furthest = _furthest(order) if found or failures else {}
            announced = [Announcement(child, furthest[event_id]) for child, event_id in found.items()]
            seen |= {each.child: each for each in announced}
            if found == guess and not (failures and self._fold.halts):
                self._fold.keep()
                self.members.update(found)
                ahead = [each for each in seen.values() if each.at > through]
                return Folded(order, through, halt or failures, announced + sorted(ahead, key=lambda each: each.at))
            self._fold.undo()
            if found == guess:
                halt, through = failures[:1], just_before(furthest[failures[0].event.id])
            else:
                through = min([through, *(each.reach(source.scanned(each.child)) for each in announced)])
                if unread := [each for each in announced if each.at <= through and each.child not in read]:
                    span = Span(end_of(events[0].ledger - 1), through)
                    through = await _read_into(read, unread, span, source)
            guess = {each.child: found[each.child] for each in announced if each.at <= through}

    def _announced(self) -> dict[str, Position]:
        found: dict[str, Position] = {}
        for _, address, _, row in self._children.journal:
            if address not in self.members:
                found.setdefault(address, row.last_event)
        return found


async def _read_into(read: dict[str, list[RawEvent]], new: list[Announcement], span: Span, source: Source) -> Position:
    """Reads at least as far as the first announcement, so that the fold always gets on."""
    read |= {each.child: [] for each in new}
    reached = span.after
    while reached < new[0].at:
        events, reached = await source.read([each.child for each in new], Span(reached, span.through))
        for event in events:
            read[event.contract].append(event)
    return reached


def _in_order(
    events: Sequence[RawEvent], guess: Mapping[str, Position], read: Mapping[str, list[RawEvent]], through: Position
) -> list[RawEvent]:
    if not guess:
        return [event for event in events if event.id <= through]
    announces = defaultdict(list)
    for child, event_id in guess.items():
        announces[event_id].append(child)
    order, due = [], [(event.id, event) for event in events]  # sorted, and so a heap
    while due and due[0][0] <= through:
        order.append(event := heapq.heappop(due)[1])
        for child in announces.get(event.id, ()):
            for its in read[child]:
                if its.ledger >= event.ledger:
                    heapq.heappush(due, (its.id, its))
    return order


def _furthest(order: Sequence[RawEvent]) -> dict[Position, Position]:
    furthest = ORIGIN
    return {event.id: (furthest := max(furthest, event.id)) for event in order}
