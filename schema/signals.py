"""NOTIFY only wakes: a signal says that something was committed, and the tables say what."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import psycopg
import structlog

from ledgerfold.schema.backoff import Backoff
from ledgerfold.schema.database import Connection, Database, reason_of
from ledgerfold.schema.tasks import end

logger = structlog.get_logger()


async def notify(connection: Connection, position: str = "") -> None:
    """Signals every process when this transaction commits."""
    await connection.execute("select pg_notify('ledgerfold', %s)", [position])


class Bell:
    """Wakes every task that waits for news. What the news is, they look up."""

    def __init__(self) -> None:
        self._next = asyncio.Event()

    def upcoming(self) -> asyncio.Event:
        """Take this before looking and wait on it after, so that no news falls in between."""
        return self._next

    def wake(self) -> None:
        fired, self._next = self._next, asyncio.Event()
        fired.set()


class Signals(Bell):
    """One LISTEN connection for a whole process, with polling as the fallback."""

    def __init__(
        self, database: Database, poll_interval: float = 1, on_relisten: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__()
        self._on_relisten = on_relisten
        self._database = database
        self._poll_interval = poll_interval

    async def __aenter__(self) -> "Signals":
        self._tasks = [asyncio.create_task(self._listen()), asyncio.create_task(self._poll())]
        return self

    async def __aexit__(self, *exception: object) -> None:
        await end(*self._tasks)

    async def _poll(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._poll_interval):
                    await self.upcoming().wait()
                continue
            self.wake()

    async def _listen(self) -> None:
        backoff, has_listened = Backoff(longest=5), False
        while True:
            try:
                async with await self._database.connect() as connection:
                    await connection.execute("listen ledgerfold")
                    backoff.reset()
                    self.wake()  # for whatever was committed while nobody listened
                    if has_listened:
                        self._on_relisten()
                    has_listened = True
                    async for _ in connection.notifies():
                        self.wake()
            except psycopg.Error as error:
                logger.debug("Not listening for commits; polling instead", action="listen", reason=reason_of(error))
            await backoff.wait()
