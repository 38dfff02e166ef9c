"""What all requests of a process share."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NoReturn, TypeAlias, cast

import msgspec
import psycopg
import structlog
from litestar import Request, Response

from ledgerfold.api.boards import Boards
from ledgerfold.api.bodies import Bodies
from ledgerfold.api.caching import Cache
from ledgerfold.api.chunks import Chunks
from ledgerfold.api.dao.users.sign_in import SignIn
from ledgerfold.api.dependencies import DependencyCheck
from ledgerfold.api.policy import JSON
from ledgerfold.api.settings import ApiSettings
from ledgerfold.api.streams import Streams
from ledgerfold.api.trend import LagTrend
from ledgerfold.indexer.feed import Feed
from ledgerfold.readmodel.dao.queries.statements import Statements
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.sharing import SharedReading
from ledgerfold.readmodel.state import State, States
from ledgerfold.readmodel.status import read_status
from ledgerfold.readmodel.tables import Table
from ledgerfold.schema.backoff import Backoff
from ledgerfold.schema.counters import read_counters
from ledgerfold.schema.database import Connection, Database, is_passing, reason_of
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.migrate import migrate
from ledgerfold.schema.replicas import ReplicaReads
from ledgerfold.schema.signals import Signals

logger = structlog.get_logger()

HttpRequest: TypeAlias = Request[Any, Any, Any]


class _ApiDatabase(Database):
    """Answers nothing until migrated. It cancels a slow statement from our side, which works through a pooler."""

    def __init__(self, conninfo: str, settings: ApiSettings) -> None:
        self._patience = settings.connection_timeout
        super().__init__(conninfo, role="ledgerfold api", size=settings.pool_size, timeout=self._patience)
        self._statement_timeout = settings.statement_timeout or None
        self.migrated = False
        self.tried_migrating = asyncio.Event()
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
                await self.tried_migrating.wait()
        if not self.migrated:
            raise psycopg.OperationalError("the database has not been reached and migrated yet")


class Backend:
    def __init__(self, conninfo: str, projections: Sequence[Projection], settings: ApiSettings) -> None:
        self.settings = settings
        self.projections = projections
        self.declared: Mapping[str, Sequence[Table]] = {each.name: each.tables for each in projections}
        self.database = _ApiDatabase(conninfo, settings)
        timeout = settings.statement_timeout or None
        self.replica = (
            ReplicaReads(self.database, settings.replica, settings.pool_size, timeout) if settings.replica else None
        )
        # It is as fresh as the last state. A query that follows no state, or that writes, takes `database`.
        self.reads: Database = self.replica or self.database
        self.streams = Streams(settings)
        self.states = States(self.database, self.streams.wake, timeout, self.replica)
        self.bodies = Bodies(self.states, self.streams, settings.cache_bytes)
        self.statements = Statements(self.reads)
        self.status = SharedReading(lambda: read_status(self.database))
        self.trend = LagTrend(self.status)
        self.counters = SharedReading(lambda: read_counters(self.database))
        self.boards = Boards(self.database, self.states, self.streams.wake)
        self.dependencies = DependencyCheck(self.database, settings)
        self.sign_in = SignIn(self.database, settings)
        self.feed = Feed(self.reads)
        self.digesting = asyncio.Lock()  # one at a time, so that digests never take the pool from other routes
        self.chunks = Chunks(self.feed)

    async def follow(self) -> NoReturn:
        """Migrates, then turns each signal into a new state, and that into notices."""
        await self._migrate()
        failing = False
        async with Signals(self.database, on_relisten=self.boards.note_lost_listener) as signals:
            while True:
                committed = signals.upcoming()
                try:
                    with suppress(psycopg.Error, TimeoutError):  # streams pause, and /ready says why
                        await self.boards.refresh()
                    failing = False
                except Exception:  # every copy would meet it and end, taking down routes that it does not touch
                    if not failing:
                        logger.exception("Notices could not be made; retrying", action="notices_failed")
                    failing = True
                await committed.wait()

    async def _migrate(self) -> None:
        backoff = Backoff(longest=3)
        while not self.database.migrated:
            try:
                async with await self.database.connect() as connection:
                    await migrate(connection)
                self.database.migrated = True
                self.database.tried_migrating.set()
            except psycopg.Error as error:
                if not is_passing(error):
                    raise LedgerfoldError(
                        f"The schema could not be migrated: {reason_of(error)}. "
                        "Run `ledgerfold migrate` as a user who may change it."
                    ) from error
                logger.warning("The database failed; retrying", action="database_failed", reason=reason_of(error))
                self.database.tried_migrating.set()
                await backoff.wait()


def backend_of(request: HttpRequest) -> Backend:
    backend: Backend = request.app.state["backend"]
    return backend


async def state_of(request: HttpRequest) -> State:
    """From a reading that began after the request arrived. The first call uses the cache's, if it has made one."""
    states, reading = backend_of(request).states, cast(dict[str, object], request.scope).pop("reading", None)
    if isinstance(reading, Exception):
        raise reading
    return states.latest if reading else await states.fresh()


def json_response(body: object, status: int = 200, *, cache: str = Cache.NO_STORE) -> Response[bytes]:
    return Response(
        msgspec.json.encode(body), status_code=status, media_type=JSON, headers={"cache-control": str(cache)}
    )
