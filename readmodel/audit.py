"""The trail of what operators did."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from psycopg.types.json import Jsonb

from ledgerfold.schema.database import Connection, Database

NO_CONTRACT = ""


class Actor(NamedTuple):
    address: str
    ip_address: str


class Entry(NamedTuple):
    id: int
    admin_address: str
    action: str
    ip_address: str | None
    payload: dict[str, Any]
    created_at: datetime


async def write(
    connection: Connection, actor: Actor, contract: str, action: str, payload: Mapping[str, object]
) -> None:
    """In the action's own transaction, so that neither is kept without the other."""
    await connection.execute(
        """insert into ledgerfold.audit_log (admin_address, ip_address, contract, action, payload)
           values (%s, %s, %s, %s, %s)""",
        [*actor, contract, action, Jsonb(payload)],
    )


async def newest(
    database: Database,
    contracts: Sequence[str] | None,
    *,
    admin: str | None,
    action: str | None,
    before: int | None,
    limit: int,
) -> list[Entry]:
    """A filter that is None matches everything."""
    rows = await database.rows(
        """select id, admin_address, action, ip_address, payload, created_at from ledgerfold.audit_log
           where (%(contracts)s::text[] is null or contract = any(%(contracts)s))
               and (%(admin)s::text is null or admin_address = %(admin)s)
               and (%(action)s::text is null or action = %(action)s)
               and (%(before)s::bigint is null or id < %(before)s)
           order by id desc limit %(limit)s""",
        {"contracts": contracts, "admin": admin, "action": action, "before": before, "limit": limit},
    )
    return [Entry(*row) for row in rows]
