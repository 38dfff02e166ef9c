"""How far it is known which contracts are watched at all."""

from collections.abc import Sequence

from ledgerfold.indexer.coverage import Coverage
from ledgerfold.indexer.stellar.position import END, ORIGIN, Position
from ledgerfold.readmodel import builds
from ledgerfold.readmodel.children import Child
from ledgerfold.readmodel.deployments import deployments
from ledgerfold.readmodel.projection import Projection
from ledgerfold.schema.database import Database


async def announced_through(database: Database, projections: Sequence[Projection], coverage: Coverage) -> Position:
    """Up to here every factory's children are known and scanned. Past it, their events may yet be logged."""
    reached = [END]
    for projection in projections:
        factories = [watch.contract for watch in deployments(coverage, projection.name) if watch.polled]
        if factories and Child in projection.row_types:
            live = await builds.live_build(database, projection.name)
            folded = live.checkpoints.items() if live else ()
            current = {each: at.span.through for each, at in folded if at.basis.epoch == coverage.epoch}
            reached += [current.get(each, ORIGIN) for each in factories]
    return min(reached)
