"""How far a feed is whole. A factory's children are logged only once the fold has announced them."""

from collections.abc import Sequence

from ledgerfold.indexer.coverage import ALL, Coverage
from ledgerfold.indexer.stellar.position import Position
from ledgerfold.readmodel.builds import read_builds
from ledgerfold.readmodel.children import Child
from ledgerfold.readmodel.deployments import deployments
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.state import State
from ledgerfold.schema.database import Database


def whole_through(projections: Sequence[Projection], state: State, contract: str | None) -> Position:
    """The feed's horizon, held back to where every child that it may show is known and scanned."""
    coverage = state.coverage
    horizon = coverage.horizon(contract)
    if any(watch.rank is not None for watch in coverage.watches.values() if watch.contract in (contract, ALL)):
        return horizon
    folded = [
        state.folded_through(projection.name, watch.contract)
        for projection in projections
        for watch in deployments(coverage, projection.name)
        if watch.polled and Child in projection.row_types
    ]
    return min([horizon, *folded])


async def read_whole_through(
    database: Database, projections: Sequence[Projection], coverage: Coverage, contract: str | None
) -> Position:
    has_factories = any(Child in projection.row_types for projection in projections)
    return whole_through(projections, State(await read_builds(database) if has_factories else [], coverage), contract)
