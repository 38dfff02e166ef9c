"""Rebuilding from the command line, with progress and a line of result."""

import time
from collections.abc import Sequence

import click

from ledgerfold.indexer.coverage import read_coverage
from ledgerfold.indexer.log import Log
from ledgerfold.readmodel import Projection
from ledgerfold.readmodel.deployments import deployments
from ledgerfold.readmodel.rebuild import reindex
from ledgerfold.schema.database import Database
from ledgerfold.scripts.progress import showing_rebuild


async def rebuild_watched(database: Database, projections: Sequence[Projection]) -> bool:
    """Whether any of them had something to fold."""
    coverage = await read_coverage(database)
    watched = [each for each in projections if deployments(coverage, each.name)]
    for projection in watched:
        began = time.monotonic()
        with showing_rebuild(projection.name) as show:
            done = await reindex(Log(database), projection, show, strict=True)
        click.echo(
            f"Rebuilt {projection.name} from {done.events:,} events in {time.monotonic() - began:.1f} s; "
            f"{done.quarantined:,} quarantined."
        )
    return bool(watched)
