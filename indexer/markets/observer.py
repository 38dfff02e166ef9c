"""The run loop: on a schedule or on request, read each market and log what came of it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NoReturn, TypeAlias

import msgspec
import psycopg
import structlog
from msgspec import Raw

from ledgerfold.indexer.markets import alerts, cycles, observations, outbox, roster
from ledgerfold.indexer.markets.attempts import persevere
from ledgerfold.indexer.markets.cycles import Report, Result
from ledgerfold.indexer.markets.observations import Failed, Observation, Observed, Problem, Published, Source
from ledgerfold.indexer.markets.reader import Cycle, Reader, Reading
from ledgerfold.indexer.markets.settings import Registry
from ledgerfold.indexer.markets.states import STATES, RawState
from ledgerfold.indexer.markets.targets import Target
from ledgerfold.indexer.markets.watchdog import Watchdog
from ledgerfold.schema.backoff import Backoff
from ledgerfold.schema.database import Database, Fenced, reason_of
from ledgerfold.schema.leases import Lease
from ledgerfold.schema.migrate import migrate
from ledgerfold.schema.signals import Signals
from ledgerfold.schema.tasks import all_of, first_of

logger = structlog.get_logger()

Scorer: TypeAlias = Callable[[str, RawState], Published]

_ADAPTERS = {shape: name for name, shape in STATES.items()}  # as `risk score` takes them


class Observer:
    def __init__(self, database: Database, registry: Registry, reader: Reader, score: Scorer) -> None:
        self._database, self._registry, self._reader, self._score = database, registry, reader, score
        self._outbox = registry.webhook and outbox.Outbox(database, registry.webhook)
        self._watchdog = Watchdog(database, self._outbox.hold if self._outbox else lambda alert: None)
        self._turn = Lease(database, "observer-cycle")  # apart from the schedule's, so that `once` can step in

    async def run(self) -> None:
        """Runs until it is cancelled. It outlasts a database that is away, because that is worth an alert."""
        patience = self._registry.interval + 2 * self._registry.budget.cycle
        delivering = [self._outbox.keep_delivering()] if self._outbox else []
        await first_of(self._stand_by(), self._watchdog.watch(patience), *delivering)

    async def once(self) -> Report:
        """One cycle, after any that is under way, and one try at delivering what alerts there are."""
        try:
            await self._migrate()
            report = await self._turn.run(self._cycle)
        except Fenced:
            raise cycles.NoCycle("Another process began a cycle, so this one was given up. Run it again.") from None
        except psycopg.Error as error:
            self._watchdog.note(f"A cycle cannot run, because the database failed: {reason_of(error)}")
            await self._deliver()
            raise
        await self._deliver()
        return report

    async def _deliver(self) -> None:
        if self._outbox:
            await self._outbox.deliver()

    async def _migrate(self) -> None:
        async with await self._database.connect() as connection:
            await migrate(connection)

    async def _stand_by(self) -> NoReturn:
        backoff = Backoff(longest=3)
        while True:
            try:
                await self._migrate()
                await Lease(self._database, cycles.JOB).run(self._follow_schedule)
            except Fenced:
                logger.warning("Another worker began a cycle, so this one's was given up", action="fenced")
            except psycopg.Error as error:
                logger.warning("The database failed; retrying", action="database_failed", reason=reason_of(error))
                await backoff.wait()

    async def _follow_schedule(self) -> NoReturn:
        async def is_due() -> bool:
            return await cycles.is_due(self._database, self._registry.interval)

        async def cycle_if_due() -> None:
            if await is_due():  # another process may have had the turn first
                await self._cycle()

        async with Signals(self._database, min(1, self._registry.interval)) as signals:
            while True:
                woken = signals.upcoming()
                if await is_due():
                    await self._turn.run(cycle_if_due)
                await woken.wait()
                await asyncio.sleep(0.05)  # a busy indexer signals hundreds of times a second

    async def _cycle(self) -> Report:
        targets, budget, began = self._registry.targets, self._registry.budget, time.monotonic()
        self._warn_if_infeasible()
        async with self._database.transaction() as connection:
            number = await cycles.begin(connection)
            await roster.record(connection, targets)
            queue = deque(await roster.slowest_first(connection, targets))
        reading, cycle_end = self._reader.cycle(targets, f"risk-cycle-{number}"), time.monotonic() + budget.cycle
        results: dict[str, Result] = {}
        raised: dict[str, alerts.Alert | None] = {}
        unstored: list[str] = []

        async def work() -> None:
            while queue:
                target = queue.popleft()
                run = await self._observe(reading, target, budget.deadline(time.monotonic(), cycle_end, len(queue)))
                results[target.id] = Result.of(run)
                try:
                    raised[target.id] = await self._store(number, target, run)
                except psycopg.Error as error:
                    unstored.append(f"The run of {target.id} could not be stored: {reason_of(error)}")

        await all_of(*(work() for _ in range(budget.concurrency)))
        if unstored:
            self._watchdog.note(" ".join(unstored), number)
        report = Report.of(
            [results[each.id] for each in targets],
            [alert for each in targets if (alert := raised.get(each.id))],
            _ms_since(began),
        )
        async with self._database.transaction() as connection:
            await cycles.finish(connection, number, report, stored=not unstored)
        if self._outbox:
            self._outbox.wake()
        logger.info("Observed the markets", action="cycle", ok=report.ok, failed=report.failed, ms=report.total_ms)
        return report

    async def _observe(self, cycle: Cycle, target: Target, deadline: float) -> Observation:
        async def attempt() -> tuple[Reading, Published]:
            reading = await cycle.read(target)
            return reading, self._score(_ADAPTERS[type(reading.raw)], reading.raw)

        run_at, began = datetime.now(UTC), time.monotonic()
        outcome, attempts = await persevere(attempt, self._registry.budget, deadline)
        if isinstance(outcome, Problem):
            error = Problem(outcome.kind, self._registry.conceal(outcome.message))
            logger.warning("A market could not be read", action="run_failed", market=target.id, reason=error.message)
            return Failed(market=target.id, run_at=run_at, attempts=attempts, duration_ms=_ms_since(began), error=error)
        reading, published = outcome
        return Observed(
            market=target.id,
            run_at=run_at,
            attempts=attempts,
            duration_ms=_ms_since(began),
            adapter=_ADAPTERS[type(reading.raw)],
            raw=Raw(msgspec.json.encode(reading.raw)),
            first_ledger=reading.first_ledger,
            last_ledger=reading.last_ledger,
            closed_at=reading.closed_at,
            published=published,
            replies=[Source(each.id, each.hash.hex()) for each in reading.replies],
        )

    async def _store(self, cycle: int, target: Target, run: Observation) -> alerts.Alert | None:
        """A run commits with the alert that it causes, so no crash can come between the two."""
        threshold = self._registry.alert_threshold
        async with self._database.transaction() as connection:
            await cycles.fence(connection, cycle)
            await observations.append(connection, run)
            if not self._outbox:
                return None
            runs = await observations.newest(connection, target.id, alerts.window(threshold))
            if alert := alerts.alert_for(target.name, runs, threshold):
                await outbox.store(connection, alert, cycle, self._registry.targets.index(target))
            return alert

    def _warn_if_infeasible(self) -> None:
        markets, budget = len(self._registry.targets), self._registry.budget
        if (needed := budget.needed_for(markets)) > budget.cycle:
            logger.warning(
                f"[budget] {markets} markets, {budget.concurrency} at a time, may need {needed * 1000:.0f} ms, and a "
                f"cycle has {budget.cycle * 1000:.0f} ms. Raise RISK_CYCLE_BUDGET_MS or RISK_CYCLE_CONCURRENCY, "
                "or lower RISK_ATTEMPT_TIMEOUT_MS.",
                action="budget",
            )


def _ms_since(began: float) -> int:
    return round((time.monotonic() - began) * 1000)
