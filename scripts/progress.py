"""How far indexing, or a rebuild, has come."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import psycopg

from ledgerfold.indexer.coverage import Span, read_coverage
from ledgerfold.indexer.log import Log
from ledgerfold.readmodel.builds import read_builds
from ledgerfold.readmodel.deployments import deployments
from ledgerfold.readmodel.projector import Progress
from ledgerfold.scripts.logs import leave_to_bars, logger, on_terminal

_DRAW_EVERY, _LOG_EVERY = 0.25, 2.0


async def show_indexing(log: Log) -> None:
    """Draws a bar for the log and one for each projection, until it is cancelled."""
    from ledgerfold.scripts.bars import Bars, Rate

    leave_to_bars("append")
    rate = Rate()

    def place(name: str, spans: Iterable[Span | None], tip: int, detail: str) -> None:
        if begun := list(filter(None, spans)):
            before, reached = min(each.first_ledger for each in begun) - 1, min(each.last_ledger for each in begun)
            bars.set(name, reached - before, max(tip, reached) - before, f"ledger {reached}{detail}")

    with Bars() as bars:
        while True:
            await asyncio.sleep(_DRAW_EVERY)
            with suppress(psycopg.Error):  # the worker says what is wrong, or has yet to make the tables
                builds, coverage = await read_builds(log.database), await read_coverage(log.database)
                polled = [watch for watch in coverage.watches.values() if watch.polled]
                tip = max((watch.latest_ledger or 0 for watch in polled), default=0)
                place("log", (coverage.of(each.contract) for each in polled), tip, f", {rate.describe(log.appended)}")
                for name, build in {each.projection: each for each in builds}.items():  # a rebuild hides the live one
                    followed = [each.contract for each in deployments(coverage, name) if each.polled]
                    folded = [build.checkpoints[each] for each in followed if each in build.checkpoints]
                    place(name, (each.span for each in folded), tip, _quarantined(sum(c.quarantined for c in folded)))
                bars.draw()


def showing_rebuild(name: str) -> AbstractContextManager[Callable[[Progress], None]]:
    return _showing(name, "Rebuilding", action="rebuild", projection=name)


def showing_import(contract: str) -> AbstractContextManager[Callable[[Progress], None]]:
    return _showing(f"import {contract[:8]}", "Importing", action="import", contract=contract)


def showing_backfill() -> AbstractContextManager[Callable[[Progress], None]]:
    return _showing("backfill", "Backfilling", action="backfill")


@contextmanager
def _showing(name: str, doing: str, **fields: str) -> Iterator[Callable[[Progress], None]]:
    """Yields what to call with each step: it draws a bar on a terminal, and logs now and then elsewhere."""
    if not on_terminal():
        yield _at_most_every(_LOG_EVERY, lambda step: logger.info(doing, **fields, **step._asdict()))
        return

    from ledgerfold.scripts.bars import Bars, Rate

    def draw(step: Progress) -> None:
        bars.set(name, step.done, step.total, rate.describe(step.events) + _quarantined(step.quarantined))
        bars.draw()

    leave_to_bars("rebuilt")
    rate = Rate()
    with Bars() as bars:
        yield _at_most_every(_DRAW_EVERY, draw)


def _at_most_every(seconds: float, show: Callable[[Progress], None]) -> Callable[[Progress], None]:
    due = 0.0

    def sometimes(step: Progress) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + seconds
            show(step)

    return sometimes


def _quarantined(events: int) -> str:
    return f", {events:,} quarantined" if events else ""
