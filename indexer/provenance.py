"""From a logged event to the reply that carried it."""

from datetime import datetime, timedelta
from typing import Literal, TypeAlias
from uuid import UUID

from msgspec import Struct

from ledgerfold.indexer.coverage import ALL
from ledgerfold.indexer.stellar.position import Position, ledger_of, pack
from ledgerfold.schema.database import Database

BodyStatus: TypeAlias = Literal["kept", "redacted", "truncated", "pending", "dropped", "expired", "imported"]

PENDING_FOR = timedelta(seconds=10)  # a reply is archived in the background, so its events may be logged first


class Provenance(Struct, rename="camel"):
    """An imported event came in no reply, so it has no source, id or hash."""

    event_id: Position
    tx_hash: str
    logged_at: datetime
    source: str | None
    response_id: UUID | None
    body_hash: str | None
    body_status: BodyStatus
    expires_at: datetime | None  # of a body that is or was archived; None under a hold too


# Pages of several streams may span one event. The first to commit logged it, and the others found it there.
# They are materialized, or the planner might walk all pages in order of id to find that first one.
_QUERY = """
    with event as (
        select * from ledgerfold.{view} where position = %(packed)s order by epoch desc limit 1
    ), spanning as materialized (
        select * from ledgerfold.pages
        where ledgerfold.ledgers_between(after, through) @> %(ledger)s::bigint and after < %(id)s and %(id)s <= through
    )
    select encode(event.tx_hash, 'hex'), coalesce(imported.imported_at, page.appended_at),
        page.source, page.reply_id, encode(page.reply_hash, 'hex'),
        case when imported.position is not null then 'imported'
             when response.body_truncated then 'truncated'
             when response.body_redacted then 'redacted'
             when response.body is not null then 'kept'
             when expired.id is not null then 'expired'
             when page.appended_at > now() - %(pending)s then 'pending'
             else 'dropped' end,
        coalesce(response.expires_at, expired.expired_at)
    from event
    left join ledgerfold.imported_events imported using (position, epoch)
    left join lateral (
        select * from spanning
        where imported.position is null and epoch = event.epoch
            and contracts && array[event.contract, (select id from ledgerfold.contracts where address = %(all)s)]
        order by id limit 1
    ) page on true
    left join ledgerfold.responses response on response.id = page.reply_id
    left join ledgerfold.expired_replies expired on expired.id = page.reply_id
"""


async def provenance(database: Database, event_id: Position, *, orphaned: bool = False) -> Provenance | None:
    """None if no such event is logged. With `orphaned`, of the last event with this id that a reorg cut off."""
    rows = await database.rows(
        _QUERY.format(view="orphans" if orphaned else "log"),
        {"id": event_id, "packed": pack(event_id), "ledger": ledger_of(event_id), "all": ALL, "pending": PENDING_FOR},
    )
    return Provenance(event_id, *rows[0]) if rows else None
