"""What all requests of a process share."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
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
from ledgerfold.api.database import ApiDatabase
from ledgerfold.api.dependencies import DependencyCheck
from ledgerfold.api.policy import JSON
from ledgerfold.api.settings import ApiSettings
from ledgerfold.api.streams import Streams
from ledgerfold.api.trend import LagTrend
from ledgerfold.indexer.coverage import SCORING
from ledgerfold.indexer.feed import Feed
from ledgerfold.readmodel.builds import live_build
from ledgerfold.readmodel.dao.queries.statements import Statements
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.risk.queries import Market, Registry, markets
from ledgerfold.readmodel.sharing import SharedReading
from ledgerfold.readmodel.state import State, States
from ledgerfold.readmodel.status import read_status
from ledgerfold.readmodel.tables import Table
from ledgerfold.schema.counters import read_counters
from ledgerfold.schema.database import Database
from ledgerfold.schema.migrate import until_superseded
from ledgerfold.schema.replicas import ReplicaReads
from ledgerfold.schema.signals import Signals
from ledgerfold.schema.tasks import first_of

logger = structlog.get_logger()

HttpRequest: TypeAlias = Request[Any, Any, Any]


class Backend:
    def __init__(self, conninfo: str, projections: Sequence[Projection], settings: ApiSettings) -> None:
        self.settings = settings
        self.projections = projections
        self.declared: Mapping[str, Sequence[Table]] = {each.name: each.tables for each in projections}
        self.database = ApiDatabase(conninfo, settings)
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
        self.markets = SharedReading(self._read_markets)
        self.boards = Boards(self.database, self.states, self.streams.wake)
        self.dependencies = DependencyCheck(self.database, settings)
        self.sign_in = SignIn(self.database, settings)
        self.feed = Feed(self.reads)
        self.digesting = asyncio.Lock()  # one at a time, so that digests never take the pool from other routes
        self.chunks = Chunks(self.feed)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with self.database, self.dependencies.recorder:
            with closing(self.states):
                yield

    async def run(self) -> None:
        """What goes on between requests. It ends only by raising, as when a newer release has migrated the database."""
        jobs = [self._follow(), self.streams.beat(), until_superseded(self.database)]
        jobs += [self.trend.keep()] if self.settings.console else []
        jobs += [self.replica.watch()] if self.replica else []
        with closing(self.streams):  # their clients come back with the id of their last frame
            await first_of(*jobs)

    async def _read_markets(self) -> list[Market]:
        build = await live_build(self.database, SCORING)
        return await markets(Registry(self.database, build, self.settings.registry.methodology))

    async def _follow(self) -> NoReturn:
        """Migrates, then turns each signal into a new state, and that into notices."""
        await self.database.migrate()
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
