"""What is watched, how far each contract is scanned, and so how far anyone may read."""

from bisect import bisect_right
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from ledgerfold.indexer.stellar.position import ORIGIN, Position, end_of, last_whole_ledger, pack
from ledgerfold.schema.database import Database

ALL = "all"  # in place of a contract id: the whole network
MARKETS = "markets"  # likewise: the observation log, where a sequence number stands in for the ledger
SCORING = "risk"  # the projection that folds it
BACKFILL = "backfill"  # the job whose lease a backfill holds
POLLER = "poller"  # and that of the first lane, which some worker holds whenever any polls


class Span(NamedTuple):
    """The positions in (after, through]."""

    after: Position
    through: Position

    @property
    def size(self) -> int:
        return max(0, int.from_bytes(pack(self.through)) - int.from_bytes(pack(self.after)))

    @property
    def first_ledger(self) -> int:
        return last_whole_ledger(self.after) + 1

    @property
    def last_ledger(self) -> int:
        """The last whole one. Some events of the next may be inside the span too."""
        return last_whole_ledger(self.through)


class Stretch(Struct, frozen=True):
    kind: Literal["scanned", "imported", "gap", "accepted_gap"]
    span: Span


class Watch(Struct, frozen=True):
    id: int
    contract: str
    rank: int | None  # its place in the operator's list; None once dropped from it
    projections: tuple[str, ...]
    settings: dict[str, str] = {}
    holds_horizon: bool = False
    revision: int = 0
    restart_after: Position | None = None
    latest_ledger: int | None = None
    polled_at: datetime | None = None
    error: str | None = None
    stretches: tuple[Stretch, ...] = ()  # in chain order
    parents: tuple[int, ...] = ()  # the ids of the deployments that have announced it as a child
    followed: bool = False  # whether any of those is listed
    start_after: Position | None = None  # of a child

    @property
    def polled(self) -> bool:
        return self.rank is not None or self.followed

    @property
    def gap(self) -> Span | None:
        """The gap that it is stopped at."""
        return next((each.span for each in self.stretches if each.kind == "gap"), None)

    @property
    def passable(self) -> list[Span]:
        return [each.span for each in self.stretches if each.kind != "gap"]


class Halt(Struct, frozen=True):
    detected_at: datetime
    ledger: int
    detail: str


class Coverage(Struct, frozen=True, dict=True):
    """The log's bookkeeping at one instant. There may be thousands of watches, so what takes them all is kept."""

    read_at: datetime
    passphrase: str | None
    epoch: int
    rewrites: int
    halt: Halt | None
    watches: dict[str, Watch]  # by contract id, in the operator's order
    observed: int = 0  # the sequence number of the newest observation
    backfilling: bool = False

    @cached_property
    def sources(self) -> dict[str, Watch]:
        """All that a projection can fold."""
        if not self.observed:
            return self.watches
        span = Span(end_of(0), end_of(self.observed))
        markets = Watch(-1, MARKETS, rank=0, projections=(SCORING,), stretches=(Stretch("scanned", span),))
        return self.watches | {MARKETS: markets}

    @cached_property
    def children(self) -> dict[int, list[Watch]]:
        """By the id of each deployment that has announced any."""
        children: dict[int, list[Watch]] = {}
        for watch in self.watches.values():
            for parent in watch.parents:
                children.setdefault(parent, []).append(watch)
        return children

    def stretches(self, contract: str) -> list[Stretch]:
        watches, names = (self.sources, {MARKETS}) if contract == MARKETS else (self.watches, {contract, ALL})
        return [each for name in names & watches.keys() for each in watches[name].stretches]

    def of(self, contract: str) -> Span | None:
        """The unbroken span that tailing continues. A scan of the whole network counts for every contract."""
        if contract == MARKETS:
            return next((each.span for each in self.stretches(MARKETS)), None)
        own, shared = (self.watches[each].passable if each in self.watches else [] for each in (contract, ALL))
        if contract in self.watches and (start := self.watches[contract].start_after):
            own = sorted([*own, Span(start, start)])
        if not (own or shared):
            return None
        newest = (own or shared)[-1]
        return next(span for span in joined(own + shared) if span.through >= newest.through)

    def unfilled(self, contract: str, *by: str) -> list[Stretch]:
        """Its stretches that those of these kinds do not cover whole, in chain order."""
        stretches = self.stretches(contract)
        runs = joined([each.span for each in stretches if each.kind in by])

        def is_filled(span: Span) -> bool:
            begun = bisect_right(runs, span.after, key=lambda run: run.after)
            return begun > 0 and span.through <= runs[begun - 1].through

        return sorted({each for each in stretches if not is_filled(each.span)}, key=lambda each: each.span)

    def skipped(self, contract: str, within: Span) -> int:
        """How many positions of a covered span lie in accepted gaps that nothing has filled since."""
        known = joined([each.span for each in self.stretches(contract) if each.kind not in ("gap", "accepted_gap")])
        return within.size - sum(Span(max(s.after, within.after), min(s.through, within.through)).size for s in known)

    def skipped_with_children(self, contract: str, within: Span) -> int:
        skipped = self.skipped(contract, within)
        for child in self.children.get(self.sources[contract].id, ()):
            for gap in (each.span for each in child.stretches if each.kind == "accepted_gap"):
                part = Span(max(gap.after, within.after), min(gap.through, within.through))
                skipped += self.skipped(child.contract, part)
        return skipped

    def horizon(self, contract: str | None = None) -> Position:
        """How far a feed of one contract, or of all that are logged, can be read with nothing missing."""
        if contract is not None and (span := self.of(contract)):
            return span.through
        return self._horizon_of_all

    @cached_property
    def _horizon_of_all(self) -> Position:
        ends = {each: span.through if (span := self.of(each)) else ORIGIN for each in self.watches}
        held = [ends[watch.contract] for watch in self.watches.values() if watch.holds_horizon]
        return min(held) if held else max(ends.values(), default=ORIGIN)


def joined(spans: list[Span]) -> list[Span]:
    runs: list[Span] = []
    for span in sorted(spans):
        if runs and span.after <= runs[-1].through:
            runs[-1] = Span(runs[-1].after, max(runs[-1].through, span.through))
        else:
            runs.append(span)
    return runs


async def read_coverage(database: Database) -> Coverage:
    return await database.document(
        Coverage,
        """
        select json_build_object(
            'read_at', now(),
            'passphrase', passphrase,
            'epoch', (select coalesce(max(epoch), 0) from ledgerfold.epochs),
            'rewrites', rewrites,
            'backfilling', exists (select from ledgerfold.leases where job = %s and expires_at > now()),
            'observed', (select coalesce(max(sequence), 0) from ledgerfold.observations),
            'halt', (select to_json(h) from ledgerfold.halts h where cleared_at is null order by id limit 1),
            'watches', (
                select coalesce(json_object_agg(w.contract, w order by w.rank, w.id), '{}') from (
                    select c.id, c.address as contract, rank, projections, settings, holds_horizon, revision,
                        restart_after, latest_ledger, polled_at, error, parents, followed, start_after,
                        array(select json_build_object('kind', kind, 'span', array[after, through])
                              from ledgerfold.coverage where contract = c.id order by after) as stretches
                    from ledgerfold.watches join ledgerfold.contracts c on c.id = contract
                ) w)
        )::text from ledgerfold.network""",
        [BACKFILL],
    )
