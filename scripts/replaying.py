"""A rebuild, with a report on the events that had been quarantined."""

from collections.abc import Callable

from ledgerfold.indexer.log import Log
from ledgerfold.indexer.stellar.position import is_position
from ledgerfold.readmodel.rebuild import reindex
from ledgerfold.schema.database import Database
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.forms import Form, whole
from ledgerfold.scripts.progress import showing_rebuild
from ledgerfold.scripts.watches import projection_named

_MOST_LINES = 100
_ROW_ID = whole(0, 2**63 - 1)
_ID = Form(
    "a failure's row id, such as 12, or an event id, such as 0000004294967300096-0000000000",
    lambda text: text if is_position(text) else str(_ROW_ID.parse(text)),
)


async def replay(database: Database, chosen: str | None, say: Callable[[str], None]) -> int:
    """Returns how many still fail. A failure that an operator has closed is tried only when it is named."""
    named = None if chosen is None else _ID.read("--id", chosen)
    concerned = await database.rows(
        """select projection, array_agg(id) from ledgerfold.failures
           where coalesce(%s::text in (id::text, event_id), resolved_at is null) group by 1 order by 1""",
        [named],
    )
    if not concerned and named:
        raise LedgerfoldError(f"No failure has the id {named}. /api/admin/failed-events lists them.")
    if not concerned:
        say("There is nothing to replay.")
    failing = 0
    for name, ids in concerned:
        with showing_rebuild(name) as show:
            await reindex(Log(database), projection_named(name, "A failure"), show)
        outcomes = await database.rows(
            """select f.id, f.event_id, reason, resolution from ledgerfold.failures f
               join ledgerfold.builds b on (b.projection, b.state) = (f.projection, 'live')
               left join ledgerfold.quarantine q on (q.build, q.event_id, q.tx_hash) = (b.id, f.event_id, f.tx_hash)
               where f.id = any(%s) order by f.event_id""",
            [ids],
        )
        failing += sum(reason is not None for _, _, reason, _ in outcomes)
        for number, event_id, reason, resolution in outcomes[:_MOST_LINES]:
            passed = "orphaned by a reorg" if resolution == "orphaned" else "replayed"
            say(f"{name} #{number}, event {event_id}: {f'still fails with {reason!r}' if reason else passed}")
        if len(outcomes) > _MOST_LINES:
            say(f"And {len(outcomes) - _MOST_LINES:,} more of {name}. In all, {failing:,} still fail.")
    return failing
