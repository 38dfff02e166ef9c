"""The API's pool on the primary."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import psycopg
import structlog

from ledgerfold.api.settings import ApiSettings
from ledgerfold.schema.backoff import Backoff
from ledgerfold.schema.database import Connection, Database, is_passing, reason_of
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.migrate import migrate

logger = structlog.get_logger()


class ApiDatabase(Database):
    """Answers nothing until migrated. It cancels a slow statement from our side, which works through a pooler."""

    def __init__(self, conninfo: str, settings: ApiSettings) -> None:
        self._patience = settings.connection_timeout
        super().__init__(conninfo, role="ledgerfold api", size=settings.pool_size, timeout=self._patience)
        self._statement_timeout = settings.statement_timeout or None
        self.migrated = False
        self._tried_migrating = asyncio.Event()
        self.in_use = 0  # connections. With none, a wait is for an absent server and not for a slow one

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Both `rows` and `transaction` come through here, so the time limit is for a whole transaction."""
        if not self.migrated:
            await self._await_first_migration()
        async with super().connection() as connection, asyncio.timeout(self._statement_timeout):
            self.in_use += 1
            try:
                yield connection
            finally:
                self.in_use -= 1

    async def _await_first_migration(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._patience):
                await self._tried_migrating.wait()
        if not self.migrated:
            raise psycopg.OperationalError("the database has not been reached and migrated yet")

    async def migrate(self) -> None:
        """Waits for a server that is away."""
        backoff = Backoff(longest=3)
        while not self.migrated:
            try:
                async with await self.connect() as connection:
                    await migrate(connection)
                self.migrated = True
                self._tried_migrating.set()
            except psycopg.Error as error:
                if not is_passing(error):
                    raise LedgerfoldError(
                        f"The schema could not be migrated: {reason_of(error)}. "
                        "Run `ledgerfold migrate` as a user who may change it."
                    ) from error
                logger.warning("The database failed; retrying", action="database_failed", reason=reason_of(error))
                self._tried_migrating.set()
                await backoff.wait()
