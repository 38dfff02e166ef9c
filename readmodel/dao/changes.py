"""What the change stream reads of a DAO."""

from datetime import datetime
from typing import get_args

from ledgerfold.readmodel.builds import Build
from ledgerfold.readmodel.dao.tables import Change, Channel
from ledgerfold.readmodel.queries import Selection, select
from ledgerfold.schema.database import Database

CHANNELS: tuple[Channel, ...] = get_args(Channel)


async def last_changes(database: Database, build: Build, contract: str) -> list[Change]:
    """One for each channel that has ever changed, in chain order."""
    rows, _ = await select(database, build, Change.__table__, Selection(contract, {}, len(CHANNELS)))
    return sorted(map(Change.from_values, rows), key=lambda change: change.event_id)


async def last_replay(database: Database, contract: str) -> datetime | None:
    """When a rebuild last folded an event that had been quarantined."""
    [(when,)] = await database.rows(
        """select max(resolved_at) from ledgerfold.failures
           where (projection, contract, resolution) = ('dao', %s, 'replayed')""",
        [contract],
    )
    return when  # type: ignore[no-any-return]
