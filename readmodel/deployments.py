"""What a projection folds, and when what it has folded can no longer be carried on from."""

from collections.abc import Collection, Mapping

from msgspec import Struct

from ledgerfold.indexer.coverage import ALL, MARKETS, SCORING, Coverage, Span, Watch
from ledgerfold.schema.database import Database


class Basis(Struct, frozen=True):
    """All that a fold depends on, apart from its code and its events."""

    epoch: int | None = 0  # None for observations, which no reorg takes back
    settings: dict[str, str] = {}
    apart: tuple[str, ...] = ()  # under `all`: the contracts that are deployments of their own


class Checkpoint(Struct, frozen=True):
    span: Span  # what has been folded
    quarantined: int
    skipped: int = 0  # how many positions of it lay in accepted gaps at the time
    basis: Basis = Basis()
    revision: int | None = None  # as last read from the database

    def holds_in(self, epoch: int) -> bool:
        return self.basis.epoch in (None, epoch)


def deployments(coverage: Coverage, projection: str) -> list[Watch]:
    """Under `all`, each contract that is not named itself has rows of its own, and they share one checkpoint."""
    return [watch for watch in coverage.sources.values() if projection in watch.projections]


def undeclared(coverage: Coverage, known: Collection[str]) -> dict[str, str]:
    """Each projection that a polled contract is watched with and whose code is not loaded, with what to do about it."""
    bound = {name for watch in coverage.watches.values() if watch.polled for name in watch.projections}
    return {
        name: f"A contract is watched with the projection {name!r}, which no module here declares. "
        "Run this in the folder whose ledgerfold.toml names its module."
        for name in sorted(bound.difference(known))
    }


async def is_bound(database: Database, projection: str) -> bool:
    """Asked at every commit for each projection that is not, so it reads less than the whole coverage."""
    query = """select 1 from ledgerfold.watches where %s = any(projections)
               union all select 1 from ledgerfold.observations where %s limit 1"""
    return bool(await database.rows(query, [projection, projection == SCORING]))


def basis_of(coverage: Coverage, watch: Watch, projection: str) -> Basis:
    if watch.contract == MARKETS:
        return Basis(epoch=None)
    others = deployments(coverage, projection) if watch.contract == ALL else []
    return Basis(coverage.epoch, watch.settings, tuple(sorted(each.contract for each in others if each is not watch)))


def is_outdated(checkpoints: Mapping[str, Checkpoint], coverage: Coverage, projection: str) -> bool:
    """Whether only a rebuild can give what a fold of the log would give now."""
    everything = coverage.watches.get(ALL)
    # During a backfill, or a catch-up with the whole network, a gap that is being filled shrinks with every page.
    catching_up = everything and everything.polled and not (everything.holds_horizon or everything.gap)
    settled = not (catching_up or coverage.backfilling)
    for contract, checkpoint in checkpoints.items():
        watch, covered = coverage.sources[contract], coverage.of(contract)
        if projection not in watch.projections or checkpoint.basis != basis_of(coverage, watch, projection):
            return True
        if not covered or covered.after != checkpoint.span.after:
            return True
        if (
            checkpoint.skipped
            and settled
            and coverage.skipped_with_children(contract, checkpoint.span) < checkpoint.skipped
        ):
            return True
    return False
