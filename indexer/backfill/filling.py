"""A backfill from start to end: which ledgers are lacking, and reading them into the log."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple

import structlog
from psycopg.errors import DeadlockDetected

from ledgerfold.indexer.archive.recorder import Recorder
from ledgerfold.indexer.backfill import appending
from ledgerfold.indexer.backfill.appending import Wanted, span_of, tail_of
from ledgerfold.indexer.backfill.sources import Decoders, Fault, Part, Source, describe, read_in_order
from ledgerfold.indexer.coverage import POLLER, Coverage, Span, joined, read_coverage
from ledgerfold.indexer.holes import lacking, without
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.stellar.position import END, LAST_LEDGER, ORIGIN, end_of, last_whole_ledger, ledger_of
from ledgerfold.indexer.watchlist import accept_gaps
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.leases import held_jobs

logger = structlog.get_logger()

# A commit is due at any of these. A poller of the same contract waits for it, so they are small.
_COMMIT_EVENTS, _COMMIT_PARTS, _COMMIT_SECONDS = 5_000, 500, 1.0
_FAILURES_TO_STOP = 5  # reads in a row that the source did not answer
_HEAD_START = 120  # ledgers past an open gap, because the node's floor rises while that is being filled
_MOST_FAULTS_KEPT = 20


class Step(NamedTuple):
    events: int
    done: int  # ledgers
    total: int


def plan(coverage: Coverage, contracts: Collection[str], ledgers: range | None) -> Wanted:
    """What each contract lacks of these ledgers, or else of its known gaps."""

    def asked(contract: str) -> list[Span]:
        if ledgers:
            watch = coverage.watches.get(contract)
            unborn = [Span(ORIGIN, watch.start_after)] if watch and watch.rank is None and watch.start_after else []
            return without(span_of(ledgers), unborn)
        return sorted(each.span for each in coverage.stretches(contract) if each.kind in ("gap", "accepted_gap"))

    holes = {each: sorted(hole for span in asked(each) for hole in lacking(coverage, each, span)) for each in contracts}
    return {contract: joined(spans) for contract, spans in holes.items() if spans}


def children_of(coverage: Coverage, contracts: Collection[str]) -> list[str]:
    parents = {watch.id for contract, watch in coverage.watches.items() if contract in contracts}
    return [contract for contract, watch in coverage.watches.items() if parents.intersection(watch.parents)]


def hull(wanted: Wanted) -> range | None:
    ranges = _ledgers_of(wanted)
    return range(ranges[0].start, ranges[-1].stop) if ranges else None


def _ledgers_of(wanted: Wanted) -> list[range]:
    whole = [Span(end_of(s.first_ledger - 1), end_of(ledger_of(s.through))) for spans in wanted.values() for s in spans]
    return [range(each.first_ledger, each.last_ledger + 1) for each in joined(whole)]


class Backfill:
    def __init__(
        self, log: Log, source: Source, decoders: Decoders, recorder: Recorder, show: Callable[[Step], None]
    ) -> None:
        self._log, self._source, self._decoders, self._recorder, self._show = log, source, decoders, recorder, show
        self.events = self.ledgers = self.missed = 0
        self.faults: list[Fault] = []  # the first few
        self._total = self._epoch = 0
        self._end_at_fault_after = END  # the furthest tail, as nothing beyond such a fault would be committed

    async def run(self, contracts: Collection[str], ledgers: range | None) -> None:
        """The caller holds the backfill lease."""
        coverage = await read_coverage(self._log.database)
        self._epoch, wanted = coverage.epoch, plan(coverage, contracts, ledgers)
        wanted = await self._sparing_tails(coverage, wanted)
        tails = (tail_of(coverage, each) for each in wanted)
        self._end_at_fault_after = max((tail.cursor if tail else END for tail in tails), default=END)
        while wanted:
            await self._fill(wanted)
            if self.missed:
                return await appending.leave_gaps(self._log, wanted, self._epoch)
            if ledgers:
                return await self._pass_holes_of_children(coverage, wanted)
            gaps = {each: gap for each in wanted if (gap := coverage.watches[each].gap)}
            ahead = {
                each: [Span(gap.through, end_of(min(gap.last_ledger + _HEAD_START, LAST_LEDGER)))]
                for each, gap in gaps.items()
            }
            await self._fill(ahead, required=False)
            coverage = await read_coverage(self._log.database)
            wanted = plan(coverage, gaps, None)  # a worker may have found that the floor has risen further still
        return None

    async def _pass_holes_of_children(self, before: Coverage, wanted: Wanted) -> None:
        """A worker meets a gap as soon as an old child is known. What remains of it precedes the first live ledger."""
        now = await read_coverage(self._log.database)
        for child in (before.watches[each] for each in wanted):
            if child.rank is None and child.parents and not child.passable and now.watches[child.contract].gap:
                await accept_gaps(self._log.database, child.contract)

    async def _sparing_tails(self, coverage: Coverage, wanted: Wanted) -> Wanted:
        """A tail that is under way keeps what lies ahead of it, and one that is resting is not made to skip."""
        is_polling, spared = POLLER in await held_jobs(self._log.database), dict(wanted)
        for contract, spans in wanted.items():
            if not (tail := tail_of(coverage, contract)):
                continue
            reached = last_whole_ledger(tail.cursor)
            if is_polling and tail.watch.polled and not tail.watch.gap:
                ahead = Span(tail.cursor, END)
                spared[contract] = [part for span in spans for part in without(span, [ahead])]
                if spared[contract] != spans:
                    message = f"Ledgers after {reached} are left to the running worker"
                    logger.info(message, action="backfill_clipped", contract=contract)
            elif spans[0].after > tail.cursor:
                raise LedgerfoldError(
                    f"{contract} has been tailed to ledger {reached}, and this range would make it skip "
                    f"those up to {spans[0].first_ledger - 1}. Give --from {reached + 1}."
                )
        return {contract: spans for contract, spans in spared.items() if spans}

    async def _fill(self, wanted: Wanted, *, required: bool = True) -> None:
        """What is not required ends quietly where the source does."""
        ranges, parts = _ledgers_of(wanted), list[Part]()
        self._total += sum(map(len, ranges))
        events, due, failures = 0, 0.0, 0
        async with aclosing(read_in_order(self._source, ranges, self._decoders)) as reading:
            async for found in reading:
                if isinstance(found, Fault):
                    if not required:
                        break
                    self._note(found)
                    if span_of(found.ledgers).through > self._end_at_fault_after:
                        break
                    if (failures := failures + 1 if found.unreachable else 0) >= _FAILURES_TO_STOP:
                        await self._commit(wanted, parts)
                        raise LedgerfoldError(f"{found.reason}\nThe source keeps failing. Run this again to carry on.")
                    continue
                follows = parts and parts[-1].sequences.stop == found.sequences.start
                if not follows or events >= _COMMIT_EVENTS or len(parts) >= _COMMIT_PARTS or time.monotonic() > due:
                    await self._commit(wanted, parts)
                    parts, events, due = [], 0, time.monotonic() + _COMMIT_SECONDS
                parts.append(found)
                events, failures = events + sum(len(each.events) for each in found.ledgers), 0
        await self._commit(wanted, parts)

    async def _commit(self, wanted: Wanted, parts: Sequence[Part]) -> None:
        await self._recorder.written()  # so that the archive is not outrun, and has each call before a page names it
        while parts:
            with suppress(DeadlockDetected):  # a poller takes its stream's rows in no fixed order
                self.events += await appending.append(self._log, self._source, wanted, parts, self._epoch)
                self.ledgers += sum(len(part.ledgers) for part in parts)
                return self._show(Step(self.events, self.ledgers + self.missed, self._total))
        return None

    def _note(self, fault: Fault) -> None:
        self.missed += len(fault.ledgers)
        if self.faults and ((last := self.faults[-1]).ledgers.stop, last.reason) == (fault.ledgers.start, fault.reason):
            self.faults[-1] = last._replace(ledgers=range(last.ledgers.start, fault.ledgers.stop))
            return
        logger.error(f"Could not read {describe(fault.ledgers)}", action="backfill_fault", reason=fault.reason)
        if len(self.faults) < _MOST_FAULTS_KEPT:
            self.faults.append(fault)
