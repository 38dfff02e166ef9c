"""The steps of a backfill, and what it tells the operator."""

import os
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial

import click

from ledgerfold.indexer.archive.recorder import Recorder
from ledgerfold.indexer.backfill import appending
from ledgerfold.indexer.backfill.checks import check_source
from ledgerfold.indexer.backfill.filling import Backfill, children_of, hull, plan
from ledgerfold.indexer.backfill.lake import Lake
from ledgerfold.indexer.backfill.node import ArchiveNode
from ledgerfold.indexer.backfill.sources import Decoders, Source, describe
from ledgerfold.indexer.backfill.stores import open_store
from ledgerfold.indexer.coverage import ALL, BACKFILL, read_coverage
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.stellar.rpc import Rpc
from ledgerfold.readmodel import Child, Projection
from ledgerfold.readmodel.builds import live_build
from ledgerfold.readmodel.deployments import deployments, is_outdated
from ledgerfold.readmodel.projector import Progress
from ledgerfold.readmodel.rebuild import rebuild, rebuild_lease
from ledgerfold.readmodel.status import gaps_of
from ledgerfold.schema.database import Database
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.leases import Lease, held_jobs
from ledgerfold.schema.processes import keep_watch, show_life
from ledgerfold.schema.tasks import first_of
from ledgerfold.scripts.logs import logger
from ledgerfold.scripts.progress import showing_backfill, showing_rebuild
from ledgerfold.scripts.settings import Settings
from ledgerfold.scripts.watches import FoldSettings


async def backfill(
    database: Database,
    settings: Settings,
    lake: str | None,
    ledgers: range | None,
    named: Mapping[str, Sequence[str]],
    folding: FoldSettings,
    projections: Sequence[Projection],
) -> None:
    """With no contract named, it fills all that are watched."""
    log, coverage = Log(database), await read_coverage(database)
    if not (contracts := list(named) or [each for each, watch in coverage.watches.items() if watch.polled]):
        raise LedgerfoldError("There is nothing to backfill. Name a contract, as in --watch C…=token, or --watch all.")
    if coverage.halt:
        raise LedgerfoldError("Indexing is halted at a reorg. Settle that first: see `ledgerfold status`.")
    if coverage.backfilling:
        logger.info("Waiting for another backfill to end", action="backfill_waiting")

    async def fill(some: Collection[str], within: range | None) -> Backfill:
        began = time.monotonic()
        with Decoders(None if ALL in some else frozenset(some)) as decoders, showing_backfill() as show:
            async with Recorder(database, settings.archive) as recorder, _opened(settings, lake, recorder) as source:
                await check_source(database, source, settings.network_passphrase, decoders)
                await appending.watch(log, named, folding)
                run = Backfill(log, source, decoders, recorder, lambda s: show(Progress(s.events, 0, s.done, s.total)))
                await run.run(some, within)
        took = time.monotonic() - began
        click.echo(
            f"Backfilled {run.events:,} events from {run.ledgers:,} ledgers in {took:.1f} s, "
            f"{run.ledgers / took:,.0f} ledgers a second."
        )
        return run

    async def rebuild_stale() -> None:
        for each in projections:
            await rebuild_lease(log, each).run(partial(_rebuild_if_stale, log, each, tried))

    async def fill_and_rebuild() -> list[Backfill]:
        """Only a fold can name a factory's children, so each generation of them takes a pass of its own."""
        runs, lease = [], Lease(database, BACKFILL)
        if reach := ledgers or hull(plan(coverage, tried, None)):
            runs.append(await lease.run(partial(fill, tried, ledgers)))
        else:
            click.echo("There is no gap to fill. For other ledgers, give --from and --to.")
        await rebuild_stale()  # even so, because a run may have been killed before it came to this
        while reach:
            now = await read_coverage(database)
            if not (new := plan(now, {*children_of(now, contracts)} - tried, reach)):
                break
            tried.update(new)
            runs.append(await lease.run(partial(fill, new, reach)))
            await rebuild_stale()
        return runs

    tried = {*contracts, *children_of(coverage, contracts)}
    await show_life(database)
    await _report(database, tried, await first_of(fill_and_rebuild(), keep_watch(database)))


@asynccontextmanager
async def _opened(settings: Settings, location: str | None, recorder: Recorder) -> AsyncIterator[Source]:
    if location is None:
        async with Rpc(settings.endpoint, recorder, timeout=120, max_reply_bytes=2**27) as rpc:
            await (node := ArchiveNode(rpc)).open()
            yield node
    else:
        # Unasked, the library would look for an instance's credentials, which a public bucket does not need.
        signed = (
            bool(os.environ.get("AWS_ACCESS_KEY_ID")) or os.environ.get("AWS_SKIP_SIGNATURE", "").lower() == "false"
        )
        async with open_store(location, recorder, signed=signed) as store:
            await (lake := Lake(store, recorder)).open()
            yield lake


async def _rebuild_if_stale(log: Log, projection: Projection, contracts: Collection[str]) -> None:
    """A running worker may have been first, and it folds by itself whatever lies ahead of a checkpoint.

    A factory's fold is not left to it, because the next pass needs the children.
    """
    live, coverage = await live_build(log.database, projection.name), await read_coverage(log.database)
    ends = {
        each.contract: span.through
        for each in deployments(coverage, projection.name)
        if ({each.contract, ALL} & {*contracts} or each.contract == ALL) and (span := coverage.of(each.contract))
    }
    if not ends:
        return
    if live and not is_outdated(live.checkpoints, coverage, projection.name):
        is_followed = f"projection:{projection.name}:{projection.version}" in await held_jobs(log.database)
        if is_followed and Child not in projection.row_types:
            return
        if ends.items() <= {each: at.span.through for each, at in live.checkpoints.items()}.items():
            return
    with showing_rebuild(projection.name) as show:
        done = await rebuild(log, projection, show)
    click.echo(f"Rebuilt {projection.name} from {done.events:,} events; {done.quarantined:,} quarantined.")


async def _report(database: Database, contracts: Collection[str], runs: Sequence[Backfill]) -> None:
    coverage = await read_coverage(database)
    for contract in (each for each in coverage.watches if each in contracts):
        for gap in gaps_of(coverage, contract):
            if not gap.imported:
                kind = "an accepted" if gap.accepted else "an open"
                click.echo(f"{contract} has {kind} gap at ledgers {gap.from_ledger}-{gap.to_ledger}.")
    if run := next((each for each in runs if each.missed), None):
        named = "".join(f"  {describe(each.ledgers)}: {each.reason}\n" for each in run.faults)
        raise LedgerfoldError(
            f"{run.missed:,} of the ledgers could not be read, and stay a gap. Among them:\n{named}"
            "Run this again when the source has them, or with another lake or an archive node."
        )
