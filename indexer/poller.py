"""Tails `getEvents` into the log: one task for each stream, fetching a page while the last one is written."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import psycopg
import structlog
from msgspec import Struct

from ledgerfold.indexer import watchlist
from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.continuity import Continuity, Reorg, behind, halt
from ledgerfold.indexer.coverage import Coverage, Span, read_coverage
from ledgerfold.indexer.log import Log, Prepared
from ledgerfold.indexer.pace import Pace
from ledgerfold.indexer.recovery import plan_recovery, recover
from ledgerfold.indexer.stellar.pager import MAX_LIMIT, Pager
from ledgerfold.indexer.stellar.pages import Page
from ledgerfold.indexer.stellar.position import Position, end_of, last_whole_ledger, ledger_of
from ledgerfold.indexer.stellar.rpc import OutOfRange, RateLimited, Rpc, RpcError
from ledgerfold.indexer.streams import plan_streams
from ledgerfold.indexer.watchlist import Stream
from ledgerfold.schema import counters, tracing
from ledgerfold.schema.backoff import Backoff
from ledgerfold.schema.database import Fenced
from ledgerfold.schema.tasks import background, first_of

logger = structlog.get_logger()

_REPLAN_EVERY = 1.0
_CONCURRENT_FETCHES = 4  # bounds the pages in memory, and the burst that a provider sees
_REFUSALS_TO_BELIEVE = 4  # in a row: one URL may be several nodes, and another may hold the ledger
_QUIET_FOR = 30.0  # seconds with no new ledger, after which a node is asked whether it is well


class PollSettings(Struct, frozen=True):
    start_ledger: int | None = None
    start_lookback: int | None = None
    page_limit: int = MAX_LIMIT
    interval: float = 1.0
    max_backoff: float = 60.0
    passphrase: str | None = None
    recover: bool = False  # from a reorg, without waiting for an operator


class Poller:
    def __init__(
        self, log: Log, rpc: Rpc, settings: PollSettings, plan: Callable[[Coverage], list[list[str]]] = plan_streams
    ) -> None:
        self.log, self.rpc, self.settings, self._plan = log, rpc, settings, plan
        self.continuity = Continuity(log, rpc, settings.passphrase)
        self.turn = asyncio.Semaphore(_CONCURRENT_FETCHES)
        self._adopted = log.adoptions.upcoming()

    async def run(self) -> None:
        """Polls until cancelled. Whenever it is unsure where it stands, it starts again from the database."""
        epoch = 0
        while True:
            coverage = await self._look()
            if coverage.halt or coverage.epoch != epoch:  # nothing that it knew of the chain holds
                epoch, self.continuity = coverage.epoch, Continuity(self.log, self.rpc, self.settings.passphrase)
            try:
                if coverage.halt:
                    await self._sit_out(coverage)
                    continue
                await self._follow(coverage, self._plan(coverage), running=[], due=0)
            except Fenced:
                logger.info("Another writer moved a stream; starting again from its coverage", action="fenced")
            except Reorg as reorg:
                logger.error("The chain is not the one logged; indexing has halted", action="reorg", detail=str(reorg))
                await halt(self.log.database, reorg)

    async def _sit_out(self, halted: Coverage) -> None:
        if not self.settings.recover:
            return await self._until_plan_changes(halted, [])
        try:
            await self.continuity.check_network()
            recovery = await plan_recovery(self.log, self.rpc)
        except RpcError as error:
            logger.warning("The RPC failed; retrying", action="rpc_failed", reason=str(error))
            return await asyncio.sleep(self.settings.interval)
        if recovery.imported:
            logger.error("Recovery would orphan imported events, so it is left to an operator", action="reorg")
            return await self._until_plan_changes(halted, [])
        await recover(self.log.database, recovery)
        logger.warning("Recovered from a reorg", action="recovered", cut=recovery.cut, orphans=recovery.orphans)
        return None

    async def _follow(self, coverage: Coverage, new: list[list[str]], running: list[list[str]], due: float) -> None:
        tails = [_Tail(self, Stream(coverage, contracts)).run() for contracts in new]
        await first_of(self._until_plan_changes(coverage, running + new, due), *tails)

    async def _until_plan_changes(self, planned: Coverage, streams: list[list[str]], due: float = 0) -> None:
        """Cursors drift, so a plan stands until other contracts need polling or fewer streams would do.

        New children get streams of their own at once, and the rest are regrouped only when a look is due.
        """

        def outline(coverage: Coverage, plan: list[list[str]]) -> dict[str, bool]:
            return {each: bool(coverage.watches[each].gap) for contracts in plan for each in contracts}

        work, due = outline(planned, streams), due or time.monotonic() + _REPLAN_EVERY
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._adopted.wait(), due - time.monotonic())
            now = await self._look()
            work_now = outline(now, plan := self._plan(now))
            if (now.halt, now.epoch) != (planned.halt, planned.epoch):
                return None
            if is_due := time.monotonic() >= due:
                due = time.monotonic() + _REPLAN_EVERY
            if now.halt:
                continue
            new = work_now.keys() - work.keys()
            if not work.items() <= work_now.items() or any(not now.watches[each].parents for each in new):
                return None
            if is_due and len(plan) < len(streams):
                return None
            if new:
                added = [some for contracts in plan if (some := [each for each in contracts if each in new])]
                return await self._follow(now, added, streams, due)

    async def _look(self) -> Coverage:
        self._adopted = self.log.adoptions.upcoming()
        return await read_coverage(self.log.database)


class _Tail:
    """Follows one stream."""

    def __init__(self, poller: Poller, stream: Stream) -> None:
        self._poller, self._stream = poller, stream
        self._log, self._rpc, self._settings = poller.log, poller.rpc, poller.settings
        self._pager = Pager(poller.rpc, poller.settings.page_limit)
        self._pace = Pace(poller.settings.interval)
        self._backoff = Backoff(longest=poller.settings.max_backoff)
        self._start_ledger = None if stream.restart_after else poller.settings.start_ledger
        self._refusals = 0
        self._last_refusals: deque[Reply] = deque(maxlen=_REFUSALS_TO_BELIEVE)
        self._floor, self._floor_has_fallen = 0, False
        self._advanced_at = time.monotonic()

    async def run(self) -> None:
        while True:
            began = time.monotonic()
            try:
                with tracing.unless_idle():
                    await self._catch_up()
                await asyncio.sleep(self._pace.poll_after(began) - time.monotonic())
            except RpcError as error:
                logger.warning("The RPC failed; retrying", action="rpc_failed", reason=str(error))
                with suppress(psycopg.OperationalError):
                    await watchlist.note_error(self._log.database, self._stream.ids, str(error))
                    if isinstance(error, RateLimited):
                        await counters.add(self._log.database, "rate_limit_retries", {error.method: 1})
                await self._backoff.wait(at_least=error.retry_after)

    async def _catch_up(self) -> None:
        prepared = await self._prepare()
        while prepared and prepared.page.through > prepared.page.after:
            if prepared.page.at_tip:
                return await self._append(prepared)
            # A failure to fetch must not interrupt the append, or the stream would lose track of its revision.
            async with background(self._prepare(previous=prepared.page)) as following:
                await self._append(prepared)
                prepared = await following
        if prepared:
            await self._note_quiet(prepared.page)
        return None

    async def _prepare(self, previous: Page | None = None) -> Prepared | None:
        with tracing.span("fetch", {"ledgerfold.watches": len(self._stream.ids)}):
            with self._poller.continuity.keeping_proof():
                page = await self._fetch(previous)
            return await self._log.prepare(self._stream, page) if page else None

    async def _start(self) -> Position:
        """Chosen afresh until the first page commits, and further from the node's floor after each refusal."""
        if self._start_ledger:
            return end_of(self._start_ledger - 1)
        node, lookback = await self._rpc.health(), self._settings.start_lookback
        self._floor = node.oldest_ledger
        floor = min(node.oldest_ledger + 2 ** min(self._refusals, 20) // 2, node.latest_ledger)
        if self._stream.restart_after:
            return max(self._stream.restart_after, end_of(max(floor, 1) - 1))
        return end_of(max(floor, 1, node.latest_ledger - lookback if lookback is not None else 0) - 1)

    def _floor_fell(self, page: Page) -> bool:
        """Since the start was chosen, as it does in a reset. A pool can look so every time, so it counts only once."""
        fell = bool(
            self._floor and page.oldest_ledger and page.oldest_ledger < self._floor and not self._floor_has_fallen
        )
        self._floor_has_fallen |= fell
        return fell

    async def _fetch(self, previous: Page | None) -> Page | None:
        """The stream's next page, or the one after a page that is still being appended."""
        async with self._poller.turn:
            await self._poller.continuity.check_node(self._pager)
            after = previous.through if previous else self._stream.cursor or await self._start()
            try:
                page = await self._pager.page(self._stream.filter, after)
            except OutOfRange as refusal:
                # While a page is being appended the stream is not ours to change. The next round is refused again.
                return None if previous else await self._refused(after, refusal)
            if not (previous or self._stream.cursor) and self._floor_fell(page):
                return None
            self._poller.continuity.check_times(page)
            if page.events:
                await self._poller.continuity.check_page(self._pager, *(previous.events[-1:] if previous else ()))
        self._refusals = 0
        self._backoff.reset()
        self._pace.saw(page.latest_ledger, time.monotonic())
        return page

    async def _refused(self, after: Position, refusal: OutOfRange) -> Page | None:
        if self._stream.cursor == end_of(refusal.latest):  # caught up, with nothing to ask for
            self._refusals = 0
            return Page(after, after, [], refusal.latest, refusal.oldest, refusal.reply)
        self._refusals += 1
        self._last_refusals.append(refusal.reply)
        if self._refusals < _REFUSALS_TO_BELIEVE:
            return None
        if self._refusals == _REFUSALS_TO_BELIEVE:
            self._poller.continuity.doubt()
        if (needed := last_whole_ledger(after) + 1) >= refusal.oldest:
            if self._start_ledger and not self._stream.cursor:
                raise RpcError(f"START_LEDGER is {needed}, and the node's newest ledger is only {refusal.latest}.")
            raise behind(refusal, needed)
        if self._stream.cursor or self._start_ledger:
            await self._report_gap(Span(after, end_of(refusal.oldest - 1)), refusal.latest)
        return None

    async def _report_gap(self, lost: Span, latest_ledger: int) -> None:
        message = (
            f"Ledgers {lost.first_ledger}-{lost.last_ledger} are older than this RPC node keeps. "
            "Fill them with `ledgerfold backfill`, use a node that still has them, "
            "or go on without them with `ledgerfold gap accept`."
        )
        if stopped := await watchlist.record_gap(self._log.database, self._stream, lost, latest_ledger, message):
            self._rpc.keep(*self._last_refusals, collection_run_id=f"gap-{lost.first_ledger}")
            logger.error(message, action="gap", contracts=stopped)

    async def _append(self, prepared: Prepared) -> None:
        page = prepared.page
        if prepared.events:  # first, because a stop may come between the commit and the line after it
            self._rpc.keep(page.reply, whole=True)
            tracing.not_idle()
        with tracing.span("append", {"ledgerfold.events": len(prepared.events), "ledgerfold.through": page.through}):
            await self._log.append(self._stream, prepared, source=str(self._rpc.endpoint))
        self._advanced_at = time.monotonic()
        if page.events:
            logger.info("Appended a page", action="append", events=len(page.events), through=page.through)
        with self._poller.continuity.keeping_proof():
            await self._poller.continuity.anchor(ledger_of(page.through))

    async def _note_quiet(self, page: Page) -> None:
        if time.monotonic() > self._advanced_at + _QUIET_FOR:
            await self._rpc.health()  # a stalled node still answers getEvents, but fails this
        await watchlist.note_poll(self._log.database, self._stream, page)
