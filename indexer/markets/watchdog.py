"""Notices when the registry itself has stopped, which the log cannot show: nothing is reaching it."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NoReturn

import psycopg
import structlog

from ledgerfold.indexer.markets import cycles
from ledgerfold.indexer.markets.alerts import Alert, Failure, about
from ledgerfold.schema.database import Database, reason_of

logger = structlog.get_logger()

_SUBJECT = "_registry", "The risk registry"  # no market's id starts like that
_LOOK_EVERY = 5.0  # seconds


class Watchdog:
    """It needs no lease, since taking one needs the database. So in an outage every worker speaks up."""

    def __init__(self, database: Database, announce: Callable[[Alert], None]) -> None:
        self._database, self._announce = database, announce
        self._streak: list[Failure] = []
        self._cycle = 0  # only a later one is a sign of health

    def note(self, trouble: str, cycle: int = 0) -> None:
        logger.error("A cycle of the risk registry was lost", action="cycle_lost", reason=trouble)
        self._cycle = max(self._cycle, cycle)
        self._streak.insert(0, Failure(datetime.now(UTC), trouble))
        if len(self._streak) == 1:
            self._announce(about("failing", *_SUBJECT, self._streak))

    async def watch(self, patience: float) -> NoReturn:
        """A cycle is lost each time that `patience` seconds pass with none stored."""
        overdue_at = time.monotonic() + patience
        while True:
            trouble = "No cycle was stored in time."
            try:
                async with asyncio.timeout(2 * _LOOK_EVERY):
                    stored = await cycles.last_stored(self._database)
                if stored > self._cycle:
                    self._cycle, overdue_at = stored, time.monotonic() + patience
                    self._recover()
            except psycopg.Error as error:
                trouble = f"A cycle cannot run, because the database failed: {reason_of(error)}"
            except TimeoutError:
                trouble = "A cycle cannot run, because the database does not answer."
            if time.monotonic() > overdue_at:
                overdue_at = time.monotonic() + patience
                self.note(trouble)
            await asyncio.sleep(min(_LOOK_EVERY, patience / 10))

    def _recover(self) -> None:
        if self._streak:
            self._announce(about("recovered", *_SUBJECT, self._streak))
            self._streak = []
