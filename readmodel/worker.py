"""The worker: a poller and one projector for each projection, which workers share through leases."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TypeVar

import psycopg
import structlog

from ledgerfold.indexer import watchlist
from ledgerfold.indexer.archive.recorder import Recorder
from ledgerfold.indexer.archive.retention import sweep_daily
from ledgerfold.indexer.archive.settings import DEFAULTS, ArchiveSettings
from ledgerfold.indexer.audit.sealing import keep_sealed
from ledgerfold.indexer.coverage import MARKETS, read_coverage
from ledgerfold.indexer.lanes import Lanes
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.poller import Poller, PollSettings
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.position import end_of
from ledgerfold.indexer.stellar.rpc import Rpc
from ledgerfold.readmodel import builds, failures
from ledgerfold.readmodel.children import Child
from ledgerfold.readmodel.deployments import is_bound, undeclared
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.projector import Outdated, Projector
from ledgerfold.readmodel.rebuild import Superseded, rebuild, rebuild_lease, refuse_older, reindex
from ledgerfold.readmodel.state import read_state
from ledgerfold.schema.backoff import Backoff
from ledgerfold.schema.database import Database, Fenced, is_passing, reason_of
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.leases import Lease, Share
from ledgerfold.schema.migrate import migrate, until_superseded
from ledgerfold.schema.processes import keep_watch, show_life
from ledgerfold.schema.signals import Signals
from ledgerfold.schema.tasks import first_of

logger = structlog.get_logger()

T = TypeVar("T")


async def run_worker(
    database: Database,
    endpoint: Endpoint | None,
    wanted: Mapping[str, Sequence[str]],
    projections: Sequence[Projection],
    settings: PollSettings,
    log: Log | None = None,
    fold_settings: Mapping[str, Mapping[str, str]] | None = None,
    archive: ArchiveSettings = DEFAULTS,
    *,
    observing: bool = False,
    followers: Sequence[Callable[[Database, Signals], Awaitable[None]]] = (),
) -> None:
    """Runs until it is cancelled. With nothing wanted, it watches what the database says.

    Beside an observer, that may be nothing. With no endpoint, it leaves the polling to other workers.
    `followers` are further jobs that wake at each commit.
    """
    log = log or Log(database)
    await _persistently(partial(_join, database))
    # Recording the list could wait for ever behind a frozen worker, so the watch is kept from the start.
    await first_of(keep_watch(database), _persistently(partial(_record, database, wanted, fold_settings, observing)))
    async with AsyncExitStack() as stack:
        polling, share = [], Share()
        if endpoint:
            coverage = await _persistently(partial(read_coverage, database))
            for name, advice in undeclared(coverage, [each.name for each in projections]).items():
                logger.warning(advice, action="undeclared", projection=name)
            recorder = await stack.enter_async_context(Recorder(database, archive))
            rpc = await stack.enter_async_context(Rpc(endpoint, recorder))
            lanes = Lanes(database, share)
            polling = [lanes.run(partial(_persistently, Poller(log, rpc, settings, lanes.plan).run))]
        signals = await stack.enter_async_context(Signals(database))
        await first_of(
            keep_watch(database),
            until_superseded(database),
            *polling,
            *(_fold_once_bound(log, signals, each, share) for each in projections),
            *(_persistently(partial(each, database, signals)) for each in followers),
            _persistently(partial(_sweep, database)),
            _persistently(partial(sweep_daily, database, archive.prune_batch)),
            _persistently(partial(keep_sealed, database)),
        )


async def fold_observations(database: Database, projection: Projection) -> None:
    """Returns once what has been observed so far is folded, by this process or by a worker."""
    goal = end_of((await read_coverage(database)).observed)

    async def reached() -> None:
        while (await read_state(database)).folded_through(projection.name, MARKETS) < goal:  # noqa: ASYNC110
            await asyncio.sleep(0.05)  # the fold may be another process's

    if goal > end_of(0):
        async with Signals(database) as signals:
            await first_of(reached(), _fold_once_bound(Log(database), signals, projection))


async def _join(database: Database) -> None:
    async with await database.connect() as connection:
        await migrate(connection)
    await show_life(database)


async def _record(
    database: Database,
    wanted: Mapping[str, Sequence[str]],
    fold_settings: Mapping[str, Mapping[str, str]] | None,
    observing: bool,
) -> None:
    if wanted:
        await watchlist.record(database, wanted, fold_settings)
    watches = (await read_coverage(database)).watches.values()
    if not (observing or any(watch.polled for watch in watches)):
        raise LedgerfoldError(
            "There is nothing to index. Name a contract, as in --watch C…=token, or give --watch all."
        )


async def _persistently(work: Callable[[], Awaitable[T]]) -> T:
    backoff = Backoff(longest=3)
    while True:
        try:
            return await work()
        except psycopg.Error as error:
            if not (isinstance(error, psycopg.OperationalError) or is_passing(error)):
                raise
            logger.warning("The database failed; retrying", action="database_failed", reason=reason_of(error))
            await backoff.wait()


async def _fold_once_bound(log: Log, signals: Signals, projection: Projection, share: Share | None = None) -> None:
    """Another worker may bind a contract to it later, and then this one must be able to stand in."""
    while True:
        committed = signals.upcoming()
        if await _persistently(partial(is_bound, log.database, projection.name)):
            break
        await committed.wait()
    movable = share is not None and await _persistently(partial(_may_take_over, log.database, projection))
    rebuilding = builds.rebuild_job(projection.name)  # which a move would throw away
    lease = Lease(log.database, builds.folding_job(projection), share, movable=movable, pinned_by=rebuilding)
    await lease.run(partial(_persistently, partial(_keep_folded, log, signals, projection)))


async def _may_take_over(database: Database, projection: Projection) -> bool:
    """From a live worker: not with changed code, and not a factory, which is quickest beside its poller."""
    live = await builds.live_build(database, projection.name)
    differs = live and live.version == projection.version and live.fingerprint != projection.fingerprint
    return not differs and Child not in projection.row_types


async def _keep_folded(log: Log, signals: Signals, projection: Projection) -> None:
    backoff = Backoff(longest=30, first=2)
    while True:
        try:
            await first_of(_follow_live_builds(log, signals, projection), _replay_on_request(log, signals, projection))
        except Superseded as newer:
            logger.warning(str(newer), action="superseded")
            await asyncio.Event().wait()  # the rest of this worker is still of use
        except psycopg.Error as error:
            if is_passing(error):
                raise
            # Rows are checked before they are flushed, so this is no event's fault and nothing is quarantined.
            reason = f"Postgres refused a write: {reason_of(error)}"
            logger.error("A projection has halted", action="halted", projection=projection.name, reason=reason)
            await builds.note_error(log.database, projection.name, reason)
            await backoff.wait()


async def _replay_on_request(log: Log, signals: Signals, projection: Projection) -> None:
    while True:
        committed = signals.upcoming()
        if await failures.is_replay_wanted(log.database, projection.name):
            await reindex(log, projection)
        await committed.wait()


async def _follow_live_builds(log: Log, signals: Signals, projection: Projection) -> None:
    while True:
        await _follow_live_build(log, signals, projection)


async def _follow_live_build(log: Log, signals: Signals, projection: Projection) -> None:
    """Returns when there is a reason to look at the live build afresh."""
    live = await builds.live_build(log.database, projection.name)
    if live and live.version >= projection.version:
        refuse_older(projection, live.version)
        changed = (
            f"The projection {projection.name!r} has changed since its tables were built, and is still version "
            f"{projection.version}. Raise its version, or run `ledgerfold reindex {projection.name}`."
        )
        if live.fingerprint == projection.fingerprint:
            if live.error == changed:  # it was another worker's code that differed
                await builds.set_error(log.database, live, None)
            with suppress(Outdated):
                async with Projector(log, projection, live) as projector:
                    with suppress(Fenced):
                        await projector.follow(signals)
                    return
        elif projection.rebuilds:
            logger.info("A projection's code has changed; rebuilding", action="changed", projection=projection.name)
        else:
            await builds.set_error(log.database, live, changed)
            raise LedgerfoldError(changed)

    async def rebuild_unless_done() -> None:
        now = await builds.live_build(log.database, projection.name)
        if (now and now.id) == (live and live.id):
            await rebuild(log, projection)

    await rebuild_lease(log, projection).run(rebuild_unless_done)


async def _sweep(database: Database) -> None:
    while True:
        await builds.drop_retired(database)
        await asyncio.sleep(20)
