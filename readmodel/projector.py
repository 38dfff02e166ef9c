"""Fills one build from the log, folding a batch while the next is read and the one before is written."""

import asyncio
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from ledgerfold.indexer.coverage import ALL, POLLER, Coverage, Span, Watch, read_coverage
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import Position, just_before
from ledgerfold.readmodel.builds import Build
from ledgerfold.readmodel.children import Child
from ledgerfold.readmodel.deployments import Checkpoint, basis_of, deployments, is_outdated
from ledgerfold.readmodel.factory import Factory
from ledgerfold.readmodel.family import Family
from ledgerfold.readmodel.fold import Failure, Fold
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.store import Store
from ledgerfold.schema import tracing
from ledgerfold.schema.leases import held_jobs
from ledgerfold.schema.signals import Signals
from ledgerfold.schema.tasks import end

logger = structlog.get_logger()

# A row that handlers keep changing is written once a commit. So while more events are known to be coming,
# a commit waits for this many seconds, or until this many rows have changed.
_COMMIT_SECONDS, _COMMIT_ROWS = 2.0, 60_000
_LOOK_FOR_CHILDREN_EVERY = 0.05


class Outdated(Exception):
    """The build cannot be carried on from, as when events have been logged behind a checkpoint."""


class Progress(NamedTuple):
    events: int
    quarantined: int
    done: int  # ledgers, summed over the deployments
    total: int


class Projector:
    """After any exception its rows may be ahead of the database's, so it is thrown away."""

    def __init__(self, log: Log, projection: Projection, build: Build, store: Store | None = None) -> None:
        self._log, self._projection, self._name = log, projection, projection.name
        self._store = store or Store(log.database, build)
        self._fold = Fold(projection, self._store, empty=not build.checkpoints)
        self._checkpoints = dict(build.checkpoints)
        self._moved: dict[str, Watch] = {}  # since the last commit
        self._halts: dict[str, str] = {}  # why a deployment cannot go on
        self._has_children = Child in projection.row_types
        self._factories: dict[str, Factory] = {}
        self._obstacles: dict[str, str] = {}  # why one cannot go on until an operator has seen to a child
        self._commit_by = 0.0
        self._events = self._events_flushed = 0
        self._reading: dict[str, asyncio.Task[tuple[list[RawEvent], Position]]] = {}  # ahead, for one deployment

    async def __aenter__(self) -> "Projector":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await end(*self._reading.values())
        await self._store.close()

    async def follow(self, signals: Signals) -> None:
        while True:
            committed = signals.upcoming()
            coverage = await read_coverage(self._log.database)
            if await self._advance(coverage):
                continue
            if self._moved and (self._commit_is_due() or not self._more_is_coming(coverage)):
                await self._flush(commit=True)
            await committed.wait()

    async def catch_up(self, on_progress: Callable[[Progress], None] = lambda progress: None) -> Progress:
        """Folds and commits all that is covered now."""
        coverage = await read_coverage(self._log.database)
        while await self._advance(coverage):
            on_progress(self._progress(coverage))
        if self._moved:
            await self._flush(commit=True)
        await self._store.written()
        return self._progress(coverage)

    async def catch_up_with_children(self, on_progress: Callable[[Progress], None]) -> str | None:
        """Also waits while a worker scans children as far as their parents are now. Returns why it could not."""
        began = await read_coverage(self._log.database)
        await self.catch_up(on_progress)
        while any(self._will_reach(each, began) for each in self._factories):
            if POLLER not in await held_jobs(self._log.database):
                break
            await asyncio.sleep(_LOOK_FOR_CHILDREN_EVERY)
            await self.catch_up(on_progress)
        behind = (factory for each, factory in self._factories.items() if not self._has_reached(each, began))
        return next(filter(None, [*self._obstacles.values(), *map(Factory.unscanned, behind)]), None)

    def _has_reached(self, contract: str, coverage: Coverage) -> bool:
        goal = coverage.of(contract)
        return not goal or contract in self._halts or self._checkpoints[contract].span.through >= goal.through

    def _will_reach(self, contract: str, coverage: Coverage) -> bool:
        if self._has_reached(contract, coverage) or contract in self._obstacles:
            return False
        return coverage.watches[contract].polled and not coverage.halt

    async def retrace(self, goals: Mapping[str, Checkpoint], coverage: Coverage) -> dict[str, int]:
        """Folds just what another build has, and returns how many events of each deployment are quarantined."""
        for contract, goal in goals.items():
            self._checkpoints[contract] = Checkpoint(Span(goal.span.after, goal.span.after), 0, basis=goal.basis)
            while (at := self._checkpoints[contract]).span.through < goal.span.through and contract not in self._halts:
                await self._fold_next(coverage.sources[contract], at, goal.span, coverage, adopting=False)
                if self._checkpoints[contract].span == at.span:  # it needs a child that the other build did not
                    break
        await self._flush(commit=True)
        await self._store.written()
        return {contract: checkpoint.quarantined for contract, checkpoint in self._checkpoints.items()}

    async def _advance(self, coverage: Coverage) -> bool:
        """Gives each deployment that is behind one read, so that none waits for another's backlog."""
        self._store.raise_failure()
        if is_outdated(self._checkpoints, coverage, self._name):
            raise Outdated
        advanced = False
        for watch in deployments(coverage, self._name):
            if (covered := coverage.of(watch.contract)) and watch.contract not in self._halts:
                checkpoint = self._checkpoints.get(watch.contract) or Checkpoint(
                    Span(covered.after, covered.after), quarantined=0, basis=basis_of(coverage, watch, self._name)
                )
                if checkpoint.span.through < covered.through and (factory := await self._factory(watch, checkpoint)):
                    covered = Span(covered.after, factory.horizon(coverage, checkpoint.span.through))
                    self._note_obstacle(watch, factory.obstacle(coverage))
                if checkpoint.span.through < covered.through:
                    await self._fold_next(watch, checkpoint, covered, coverage)
                    advanced = True
        return advanced

    async def _factory(self, watch: Watch, checkpoint: Checkpoint) -> Factory | None:
        """Under `all` every contract is a deployment already, so none has children."""
        if self._has_children and watch.contract != ALL and watch.contract not in self._factories:
            stored = await self._store.load_any(Child, sys.maxsize)
            members = [watch.contract, *(child for deployment, child in stored if deployment == watch.id)]
            self._factories[watch.contract] = Factory(self._log, Family(self._fold, watch.id, members))
            self._move(watch, checkpoint)  # so that a commit ends the transaction which the load began
        return self._factories.get(watch.contract)

    def _note_obstacle(self, watch: Watch, obstacle: str | None) -> None:
        if obstacle != self._obstacles.pop(watch.contract, None):
            self._move(watch, self._checkpoints[watch.contract])
            self._commit_by = 0
            if obstacle:
                logger.error(obstacle, action="child_unscanned", projection=self._name)
        if obstacle:
            self._obstacles[watch.contract] = obstacle

    def _move(self, watch: Watch, checkpoint: Checkpoint) -> None:
        if not self._moved:
            self._commit_by = time.monotonic() + _COMMIT_SECONDS
        self._checkpoints[watch.contract], self._moved[watch.contract] = checkpoint, watch

    async def _fold_next(
        self, watch: Watch, checkpoint: Checkpoint, covered: Span, coverage: Coverage, *, adopting: bool = True
    ) -> None:
        after = checkpoint.span.through
        known = {"ledgerfold.projection": self._name, "ledgerfold.deployment": watch.contract}
        with tracing.unless_idle(), tracing.span("fold", known) as attributes:
            span = Span(after, covered.through)
            events, through, failures = await self._fold_some(watch, checkpoint, span, coverage, adopting)
            attributes |= {"ledgerfold.events": len(events), "ledgerfold.failures": len(failures)}
            if events:
                tracing.not_idle()
        if failures and self._projection.halts:
            events = [event for event in events if event.id <= through]
            (event, reason), failures = failures[0], []
            self._halts[watch.contract] = f"Event {event.id} failed: {reason}"
            logger.error(
                "A projection has halted", action="halted", projection=self._name, event_id=event.id, reason=reason
            )
        folded = replace(
            checkpoint,
            span=Span(covered.after, through),
            quarantined=checkpoint.quarantined + len(failures),
            skipped=checkpoint.skipped + coverage.skipped_with_children(watch.contract, Span(after, through)),
        )
        self._move(watch, folded)
        self._events += len(events)
        if failures:  # one line a batch, however many there are
            logger.warning(
                "Quarantined events",
                action="quarantine",
                projection=self._name,
                count=len(failures),
                first=failures[0].event.id,
                reason=failures[0].reason,
            )
        if (commit := self._commit_is_due()) or events:
            await self._flush(failures, commit=commit)

    async def _fold_some(
        self, watch: Watch, checkpoint: Checkpoint, span: Span, coverage: Coverage, adopting: bool
    ) -> tuple[Sequence[RawEvent], Position, list[Failure]]:
        """The first events of a span, the position that they are folded up to, and those that failed."""
        settings = self._projection.settings_from(watch.settings)
        if factory := await self._factory(watch, checkpoint):
            outcome = await factory.fold(span, coverage, settings)
            if adopting:
                await factory.adopt(watch, outcome, coverage)
            return outcome[:3]
        events, through = await self._read(watch, span, coverage.epoch)
        if apart := set(checkpoint.basis.apart):
            events = [event for event in events if event.contract not in apart]
        numbers = await self._log.contracts.numbers({event.contract for event in events})
        failures = await self._fold.apply(events, numbers, settings)
        return events, just_before(failures[0].event.id) if failures and self._projection.halts else through, failures

    async def _read(self, watch: Watch, span: Span, epoch: int) -> tuple[list[RawEvent], Position]:
        ahead = self._reading.pop(watch.contract, None)
        events, through = await (ahead or self._log.read(watch, span, epoch))
        if through < span.through and not self._reading:
            rest = self._log.read(watch, Span(through, span.through), epoch)
            self._reading[watch.contract] = asyncio.create_task(rest)
        return events, through

    def _commit_is_due(self) -> bool:
        changed = sum(cache.unwritten for cache in self._fold.caches if cache.was_read)
        return changed >= _COMMIT_ROWS or time.monotonic() > self._commit_by

    def _more_is_coming(self, coverage: Coverage) -> bool:
        """Whether all that moved is still being caught up with, so that nobody is waiting on this very commit."""
        sources = coverage.sources
        return all(
            watch.error is None and (watch.latest_ledger or 0) > self._checkpoints[watch.contract].span.last_ledger
            for watch in map(sources.__getitem__, self._moved)
        )

    async def _flush(self, failures: Sequence[Failure] = (), *, commit: bool) -> None:
        """Hands rows to the store, which writes them while folding goes on.

        The rows of a table that no handler reads will not change again, so they need not wait for the commit.
        """
        await self._store.written()
        due = (cache for cache in self._fold.caches if cache.unwritten and (commit or not cache.was_read))
        changes = {cache.table: cache.take_changes() for cache in due}
        self._fold.trim()
        checkpoints = [(watch, self._checkpoints[each]) for each, watch in self._moved.items()] if commit else []
        error = next(iter((self._obstacles | self._halts).values()), None)
        self._store.write(changes, failures, checkpoints, error, self._events - self._events_flushed)
        self._events_flushed = self._events
        if commit:
            self._moved = {}

    def _progress(self, coverage: Coverage) -> Progress:
        covered = filter(None, (coverage.of(watch.contract) for watch in deployments(coverage, self._name)))
        return Progress(
            self._events,
            sum(checkpoint.quarantined for checkpoint in self._checkpoints.values()),
            done=sum(each.span.last_ledger - each.span.first_ledger + 1 for each in self._checkpoints.values()),
            total=sum(span.last_ledger - span.first_ledger + 1 for span in covered),
        )
