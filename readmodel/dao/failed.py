"""Reading the records of events that the `dao` projection quarantined."""

from datetime import datetime
from typing import Literal, NamedTuple, TypeAlias

from ledgerfold.schema.database import Database

Category: TypeAlias = Literal["decode_error", "value_does_not_fit", "handler_error", "not_quarantined"]

_MATCHES = """projection = 'dao'
    and (%(contract)s::text is null or contract = %(contract)s)
    and (%(symbol)s::text is null or symbol = %(symbol)s)
    and (not %(unresolved)s or resolved_at is null)
    and (%(from_ledger)s::bigint is null or ledger >= %(from_ledger)s)
    and (%(to_ledger)s::bigint is null or ledger <= %(to_ledger)s)"""
# A reason may quote the event or our code, so only its exception's name is read.
_CATEGORY = """coalesce((
    select case split_part(reason, ':', 1)
        when 'DecodeError' then 'decode_error' when 'Misfit' then 'value_does_not_fit' else 'handler_error' end
    from ledgerfold.quarantine q
    where build = (select id from ledgerfold.builds where projection = 'dao' and state = 'live')
        and (q.event_id, q.tx_hash) = (f.event_id, f.tx_hash)), 'not_quarantined')"""
_SELECT = f"""select id, event_id, contract, symbol, ledger, created_at, resolved_at, resolution, {_CATEGORY}
    from ledgerfold.failures f"""


class Filter(NamedTuple):
    """None matches everything."""

    contract: str | None
    symbol: str | None
    unresolved: bool
    from_ledger: int | None
    to_ledger: int | None


class Record(NamedTuple):
    id: int
    event_id: str
    contract: str
    symbol: str | None
    ledger: int
    created_at: datetime
    resolved_at: datetime | None
    resolution: Literal["replayed", "orphaned", "resolved", "ignored"] | None
    category: Category


async def newest(database: Database, wanted: Filter, before: int | None, limit: int) -> list[Record]:
    rows = await database.rows(
        f"""{_SELECT} where {_MATCHES} and (%(before)s::bigint is null or id < %(before)s)
            order by id desc limit %(limit)s""",
        wanted._asdict() | {"before": before, "limit": limit},
    )
    return [Record(*row) for row in rows]


async def count(database: Database, wanted: Filter) -> int:
    [(total,)] = await database.rows(f"select count(*) from ledgerfold.failures where {_MATCHES}", wanted._asdict())
    return int(total)


async def find(database: Database, key: int | str) -> Record | None:
    """By its own id, or its event's. A reset chain reuses event ids, and then the newest record is meant."""
    column = "id" if isinstance(key, int) else "event_id"
    rows = await database.rows(f"{_SELECT} where projection = 'dao' and {column} = %s", [key])
    return max((Record(*row) for row in rows), default=None)


async def contracts_of(database: Database, ids: list[int]) -> list[str]:
    query = "select distinct contract from ledgerfold.failures where projection = 'dao' and id = any(%s) order by 1"
    return [contract for (contract,) in await database.rows(query, [ids])]


async def unresolved_by_contract(database: Database) -> dict[str, int]:
    return dict(
        await database.rows(
            """select contract, count(*) from ledgerfold.failures
               where projection = 'dao' and resolved_at is null group by contract"""
        )
    )
