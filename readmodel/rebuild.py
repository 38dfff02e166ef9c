"""Fills a new build beside the live one, and swaps it in."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import structlog
from psycopg.errors import InvalidSchemaName, UndefinedTable

from ledgerfold.indexer.log import Log
from ledgerfold.readmodel import builds, failures
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.projector import Outdated, Progress, Projector
from ledgerfold.schema import counters
from ledgerfold.schema.database import Fenced
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.leases import Lease
from ledgerfold.schema.processes import keep_watch, show_life
from ledgerfold.schema.signals import notify
from ledgerfold.schema.tasks import first_of

logger = structlog.get_logger()


class Superseded(LedgerfoldError):
    """A newer version of the projection has built the live tables."""


def refuse_older(projection: Projection, built_by: int) -> None:
    if built_by > projection.version:
        raise Superseded(
            f"Version {built_by} of the projection {projection.name!r} built the live tables, and this is "
            f"version {projection.version}. Upgrade to that version or a later one."
        )


def rebuild_lease(log: Log, projection: Projection) -> Lease:
    """One rebuild of a projection at a time. A second waits."""
    return Lease(log.database, builds.rebuild_job(projection.name))


async def reindex(
    log: Log,
    projection: Projection,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    *,
    strict: bool = False,
) -> Progress:
    await show_life(log.database)
    rebuilding = rebuild_lease(log, projection).run(partial(rebuild, log, projection, on_progress, strict=strict))
    return await first_of(rebuilding, keep_watch(log.database))


async def rebuild(
    log: Log,
    projection: Projection,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    *,
    strict: bool = False,
) -> Progress:
    """The caller holds the rebuild lease. A strict one swaps in no build that stands before an unscanned child."""
    began = time.monotonic()
    while True:
        if live := await builds.live_build(log.database, projection.name):
            refuse_older(projection, live.version)
        build = await builds.create_build(log.database, projection)
        await builds.drop_retired(log.database)
        # The last two: it was taken for abandoned and dropped, while this process was frozen.
        with suppress(Outdated, Fenced, InvalidSchemaName, UndefinedTable):
            async with Projector(log, projection, build) as projector:
                if (obstacle := await projector.catch_up_with_children(on_progress)) and strict:
                    raise LedgerfoldError(obstacle)
                await builds.create_indexes(log.database, build)
                await projector.catch_up(on_progress)
                progress = await _swap(log, projection, build, projector, began)
            logger.info("Rebuilt", action="rebuilt", projection=projection.name, events=progress.events)
            return progress


async def _swap(log: Log, projection: Projection, build: builds.Build, projector: Projector, began: float) -> Progress:
    """Holds the old build still while the new one passes it, so that no reader ever sees time go back."""
    async with log.database.transaction() as connection:
        for version in (replaced := await builds.retire(connection, projection.name, "live")):
            refuse_older(projection, version)
        progress = await projector.catch_up()
        cursor = await connection.execute(
            "update ledgerfold.builds set state = 'live' where id = %s and state = 'filling'", [build.id]
        )
        if not cursor.rowcount:
            raise Fenced
        await failures.reconcile(connection, projection.name, build.id)
        if replaced:
            await counters.observe(connection, "rebuild_seconds", time.monotonic() - began)
        await notify(connection)
    return progress
