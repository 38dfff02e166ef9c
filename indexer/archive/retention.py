"""How long records are kept: holds, horizons, and the daily sweep."""

import asyncio
from typing import NoReturn
from uuid import UUID

import structlog

from ledgerfold.indexer.archive.records import COLUMNS, MAX_RETENTION_DAYS, Record
from ledgerfold.schema import counters
from ledgerfold.schema.database import Connection, Database
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.leases import Lease

logger = structlog.get_logger()

PRUNE_BATCH = 500
_LOOK_EVERY = 60.0  # seconds


def check_retention(days: int | None) -> None:
    if days is not None and not 1 <= days <= MAX_RETENTION_DAYS:
        raise LedgerfoldError(f"A retention is from 1 to {MAX_RETENTION_DAYS} days, not {days}.")


async def set_retention(connection: Connection, record: UUID, days: int | None) -> Record | None:
    """Counts from when it was collected, and None places a hold. Returns None if there is no such record."""
    check_retention(days)
    cursor = await connection.execute(
        f"""update ledgerfold.responses set expires_at = collected_at + %s::int * interval '24 hours'
            where id = %s returning {COLUMNS}""",
        [days, record],
    )
    row = await cursor.fetchone()
    return Record(*row) if row else None


async def prune(database: Database, batch: int = PRUNE_BATCH) -> int:
    """Deletes what has expired, a batch to a transaction, and returns how many."""
    total = 0
    while True:
        async with database.transaction() as connection:
            # Locking skips a row whose hold is being placed, and looks again at one that has changed since the scan.
            cursor = await connection.execute(
                """delete from ledgerfold.responses where id = any(array(
                       select id from ledgerfold.responses where expires_at <= now()
                       order by expires_at limit %s for update skip locked))""",
                [batch],
            )
            await counters.add(connection, "responses_pruned", {"": cursor.rowcount})
        total += cursor.rowcount
        if cursor.rowcount < batch:
            return total


async def sweep_if_due(database: Database, batch: int = PRUNE_BATCH) -> None:
    """Due means that 02:30 UTC has passed since the last sweep finished, however long ago."""

    async def is_due() -> bool:
        query = "select 1 from ledgerfold.sweeps where swept_at < date_bin('1 day', now(), '2000-01-01 02:30+00')"
        return bool(await database.rows(query))

    async def sweep() -> None:
        if await is_due():  # another worker may have held the lease first
            deleted = await prune(database, batch)
            await database.rows("update ledgerfold.sweeps set swept_at = now()")
            logger.info("Swept the response archive", action="archive_swept", deleted=deleted)

    if await is_due():
        await Lease(database, "archive-sweep").run(sweep)


async def sweep_daily(database: Database, batch: int = PRUNE_BATCH) -> NoReturn:
    while True:
        await sweep_if_due(database, batch)
        await asyncio.sleep(_LOOK_EVERY)
