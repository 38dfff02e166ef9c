"""Reading the response archive."""

import asyncio
from collections import Counter
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from msgspec import Struct
from msgspec.structs import asdict

from ledgerfold.indexer.archive.records import COLUMNS, Record, unpack_body
from ledgerfold.schema.database import Connection, Database
from ledgerfold.schema.snapshots import snapshot


class Filter(Struct, frozen=True):
    """None matches everything. Both times are included."""

    source_key: str | None = None
    subject: str | None = None
    outcome: str | None = None
    collection_run_id: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class Place(NamedTuple):
    """A record's place in a listing. The id orders those of one instant."""

    collected_at: datetime
    id: UUID


class ArchiveStats(Struct, rename="camel"):
    total: int
    by_source: dict[str, int]
    by_outcome: dict[str, int]
    oldest: Record | None
    expired_pending: int  # past their expiry, and not yet swept


_CONDITIONS = {
    "source_key": "source_key = %(source_key)s",
    "subject": "string_to_array(subject, ',') @> string_to_array(%(subject)s, ',')",
    "outcome": "outcome = %(outcome)s",
    "collection_run_id": "collection_run_id = %(collection_run_id)s",
    "since": "collected_at >= %(since)s",
    "until": "collected_at <= %(until)s",
    "id": "(collected_at, id) < (%(collected_at)s, %(id)s)",
}


def _where(values: dict[str, object]) -> str:
    return " and ".join(test for name, test in _CONDITIONS.items() if values.get(name) is not None) or "true"


async def page(database: Database, wanted: Filter, before: Place | None, limit: int) -> list[Record]:
    """Newest first."""
    values = asdict(wanted) | (before._asdict() if before else {}) | {"limit": limit}
    rows = await database.rows(
        f"""select {COLUMNS} from ledgerfold.responses where {_where(values)}
            order by collected_at desc, id desc limit %(limit)s""",
        values,
    )
    return [Record(*row) for row in rows]


async def record(database: Database, id: UUID) -> Record | None:
    rows = await database.rows(f"select {COLUMNS} from ledgerfold.responses where id = %s", [id])
    return Record(*rows[0]) if rows else None


async def locked_record(connection: Connection, id: UUID) -> Record | None:
    """It stays as it is until the caller's transaction ends."""
    cursor = await connection.execute(f"select {COLUMNS} from ledgerfold.responses where id = %s for update", [id])
    return Record(*row) if (row := await cursor.fetchone()) else None


async def record_with_body(database: Database, id: UUID) -> tuple[Record, bytes | None] | None:
    """The body is None if none arrived."""
    rows = await database.rows(f"select body, {COLUMNS} from ledgerfold.responses where id = %s", [id], binary=True)
    if not rows:
        return None
    stored, *fields = rows[0]
    return Record(*fields), None if stored is None else await asyncio.to_thread(unpack_body, stored)


async def stats(database: Database, source_key: str | None = None) -> ArchiveStats:
    """Of one instant. The counts are kept as rows come and go, so only what awaits the sweep is counted here."""
    values: dict[str, object] = {"source_key": source_key}
    where = _where(values)
    async with snapshot(database) as now:
        counts, oldest, [(expired,)] = [
            await now.rows(query, values)
            for query in (
                f"select source_key, outcome, count from ledgerfold.response_counts where {where} and count > 0",
                f"select {COLUMNS} from ledgerfold.responses where {where} order by collected_at, id limit 1",
                f"select count(*) from ledgerfold.responses where {where} and expires_at <= now()",
            )
        ]
    by_source, by_outcome = Counter[str](), Counter[str]()
    for source, outcome, count in sorted(counts):
        by_source[source] += count
        by_outcome[outcome] += count
    return ArchiveStats(
        by_source.total(), dict(by_source), dict(by_outcome), Record(*oldest[0]) if oldest else None, expired
    )
