"""Fills one build from the log, folding a batch while the one before it is written."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

import structlog

from ledgerfold.indexer.coverage import ALL, Coverage, Span, Watch, read_coverage
from ledgerfold.indexer.log import Log
from ledgerfold.readmodel.builds import Build, Checkpoint, deployments
from ledgerfold.readmodel.fold import Failure, Fold
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.store import Flush, Store
from ledgerfold.schema.signals import Signals

logger = structlog.get_logger()

# A row is written once a flush, however often it changed. So while more events are known to be coming,
# a flush waits for this many, or for this many seconds.
_FLUSH_EVENTS, _FLUSH_SECONDS = 30_000, 1.0


class Outdated(Exception):
    """Events have been logged behind a checkpoint, so only a rebuild can fold them in order."""


class Progress(NamedTuple):
    events: int
    quarantined: int
    done: int  # ledgers, summed over the deployments
    total: int


class Projector:
    """After any exception its rows may be ahead of the database's, so it is thrown away."""

    def __init__(self, log: Log, projection: Projection, build: Build) -> None:
        self._log, self._name = log, projection.name
        self._store = Store(log.database, build)
        self._fold = Fold(projection, self._store.load, empty=not build.checkpoints)
        self._checkpoints = dict(build.checkpoints)
        self._events = 0
        self._flushing: asyncio.Task[None] | None = None
        self._start_batch()

    def _start_batch(self) -> None:
        self._moved: dict[str, Watch] = {}
        self._failures: list[Failure] = []
        self._batch_events, self._batch_began = 0, time.monotonic()

    async def __aenter__(self) -> "Projector":
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._flushing:
            self._flushing.cancel()
            await asyncio.gather(self._flushing, return_exceptions=True)

    async def follow(self, signals: Signals) -> None:
        while True:
            committed = signals.upcoming()
            coverage = await read_coverage(self._log.database)
            if await self._advance(coverage):
                continue
            if not self._more_is_coming(coverage) or time.monotonic() > self._batch_began + _FLUSH_SECONDS:
                await self._flush()
            await committed.wait()

    async def catch_up(self, on_progress: Callable[[Progress], None] = lambda progress: None) -> Progress:
        """Folds and commits all that is covered now."""
        coverage = await read_coverage(self._log.database)
        while await self._advance(coverage):
            on_progress(self._progress(coverage))
        await self._flush()
        await self._flushed()
        return self._progress(coverage)

    async def _advance(self, coverage: Coverage) -> bool:
        """Gives each deployment that is behind one read, so that none waits for another's backlog."""
        if self._flushing and self._flushing.done():
            await self._flushed()
        watches, advanced = deployments(coverage, self._name), False
        if watches and self._checkpoints and (ALL in self._checkpoints) != (watches[0].contract == ALL):
            raise Outdated
        for watch in watches:
            if covered := coverage.of(watch.contract):
                checkpoint = self._checkpoints.get(watch.contract) or Checkpoint(Span(covered.after, covered.after), 0)
                if checkpoint.span.after != covered.after:
                    raise Outdated
                if checkpoint.span.through < covered.through:
                    await self._fold_next(watch, checkpoint, covered, coverage.epoch)
                    advanced = True
        return advanced

    async def _fold_next(self, watch: Watch, checkpoint: Checkpoint, covered: Span, epoch: int) -> None:
        events, through = await self._log.read(watch, Span(checkpoint.span.through, covered.through), epoch)
        failures = await self._fold.apply(events, await self._log.contracts.numbers({e.contract for e in events}))
        folded = Checkpoint(Span(covered.after, through), checkpoint.quarantined + len(failures))
        self._checkpoints[watch.contract], self._moved[watch.contract] = folded, watch
        self._failures += failures
        self._events += len(events)
        self._batch_events += len(events)
        if self._batch_events >= _FLUSH_EVENTS or time.monotonic() > self._batch_began + _FLUSH_SECONDS:
            await self._flush()

    def _more_is_coming(self, coverage: Coverage) -> bool:
        """Whether all that moved is still being caught up with, so that nobody is waiting on this very commit."""
        return all(
            watch.error is None and (watch.latest_ledger or 0) > self._checkpoints[contract].span.last_ledger
            for contract in self._moved
            for watch in [coverage.watches[contract]]
        )

    async def _flush(self) -> None:
        if not self._moved:
            return
        await self._flushed()
        self._fold.trim()
        flush = Flush(
            {cache.table: cache.take_changes() for cache in self._fold.caches if cache.mark},
            self._failures,
            [(watch, self._checkpoints[contract]) for contract, watch in self._moved.items()],
        )
        self._flushing = asyncio.create_task(self._commit(flush))
        self._start_batch()

    async def _flushed(self) -> None:
        if self._flushing:
            await self._flushing
            self._flushing = None

    async def _commit(self, flush: Flush) -> None:
        await self._store.commit(flush)
        if flush.failures:  # one line a commit, however many there are
            (event, reason), count = flush.failures[0], len(flush.failures)
            logger.warning(
                "Quarantined events",
                action="quarantine",
                projection=self._name,
                count=count,
                first=event.id,
                reason=reason,
            )

    def _progress(self, coverage: Coverage) -> Progress:
        covered = filter(None, (coverage.of(watch.contract) for watch in deployments(coverage, self._name)))
        return Progress(
            self._events,
            sum(checkpoint.quarantined for checkpoint in self._checkpoints.values()),
            done=sum(each.span.last_ledger - each.span.first_ledger + 1 for each in self._checkpoints.values()),
            total=sum(span.last_ledger - span.first_ledger + 1 for span in covered),
        )
