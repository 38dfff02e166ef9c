"""From a logged event to the reply that carried it."""

from datetime import datetime, timedelta
from typing import Literal, TypeAlias
from uuid import UUID

from msgspec import Struct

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


# Pages of several streams may span one event, but only the one that logged it has a receipt that names it.
_QUERY = """
    with event as (
        select * from ledgerfold.{view} where position = %(packed)s order by epoch desc limit 1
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
        select page from (
            select page, positions || '' as own from ledgerfold.receipts
            where ledgers @> %(ledger)s::bigint and epoch = event.epoch and event.contract = any(contracts) offset 0
        ) near, generate_series(1, length(own), 12) n
        where substr(own, n, 12) = event.position limit 1
    ) receipt on true
    left join ledgerfold.pages page on page.id = receipt.page
    left join ledgerfold.responses response on response.id = page.reply_id
    left join ledgerfold.expired_replies expired on expired.id = page.reply_id
"""


async def provenance(database: Database, event_id: Position, *, orphaned: bool = False) -> Provenance | None:
    """None if no such event is logged. With `orphaned`, of the last event with this id that a reorg cut off."""
    rows = await database.rows(
        _QUERY.format(view="orphans" if orphaned else "log"),
        {"packed": pack(event_id), "ledger": ledger_of(event_id), "pending": PENDING_FOR},
    )
    return Provenance(event_id, *rows[0]) if rows else None
