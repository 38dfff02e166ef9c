"""What every command stands on: a database, and an event loop that a signal can interrupt."""

import asyncio
import gc
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any, TypeVar

import uvloop

from ledgerfold.schema.database import Database
from ledgerfold.schema.embedded import default_folder, embedded_postgres
from ledgerfold.schema.migrate import migrate
from ledgerfold.scripts import stopping, traces
from ledgerfold.scripts.logs import logger
from ledgerfold.scripts.settings import Settings

T = TypeVar("T")

_LEAST_CONNECTIONS = 4  # an append, a flush, a swap and a lease may be in hand at once


@contextmanager
def postgres(settings: Settings, server: AbstractContextManager[str] | None = None) -> Iterator[str]:
    """The conninfo of the operator's server, or else of the embedded one, which runs meanwhile."""
    if server is None and settings.conninfo is not None:
        server = nullcontext(settings.conninfo)
    stopping.unwind_on_signal()
    with server or embedded_postgres(settings.ledgerfold_data_dir or default_folder()) as conninfo:
        try:
            yield conninfo
        finally:
            stopping.carry_on()


def pool(settings: Settings, conninfo: str, role: str) -> Database:
    size, timeout = max(settings.db_pool_max, _LEAST_CONNECTIONS), settings.db_connection_timeout_ms / 1000
    return Database(conninfo, role=f"ledgerfold-{role}", size=size, timeout=timeout)


def run_until_signal(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """A signal cancels the work, and then ends the command."""
    with traces.exporting(), closing(uvloop.new_event_loop()) as loop:
        with stopping.signals_held():
            task = loop.create_task(work())
            stopping.on_signal(lambda: task.done() or loop.call_soon_threadsafe(task.cancel))
        try:
            return loop.run_until_complete(task)
        except asyncio.CancelledError:
            raise SystemExit(0) from None
        finally:
            loop.run_until_complete(loop.shutdown_asyncgens())


def run_once(settings: Settings, role: str, work: Callable[[Database], Awaitable[T]], *, upgrade: bool = True) -> T:
    """For a command that ends by itself. It fails with the reason, rather than waits, if the database is away."""

    async def connected() -> T:
        database = pool(settings, conninfo, role)
        async with await database.connect() as connection:
            if upgrade:
                await migrate(connection)
        async with database:
            try:
                return await work(database)
            except asyncio.CancelledError:
                logger.warning("Stopped before the end; it is safe to run this again", action="stopped")
                raise

    with postgres(settings) as conninfo:
        return run_until_signal(connected)


def run_to_the_end(settings: Settings, role: str, work: Callable[[Database], Awaitable[T]]) -> T:
    """For a command whose success vouches for something, and so must not exit with 0 when it is interrupted."""
    try:
        return run_once(settings, role, work)
    except SystemExit as stopped:
        raise SystemExit(stopped.code or 130) from None


def relax_collector() -> None:
    """A fold makes millions of objects and next to no cycles, so looking for cycles often is wasted time."""
    gc.freeze()
    gc.set_threshold(200_000)
