"""A member's notifications, which a build holds, with their read flags, which outlive it."""

from datetime import datetime
from typing import Any, NamedTuple

from psycopg.sql import SQL, Placeholder

from ledgerfold.readmodel import indexes
from ledgerfold.readmodel.builds import Build, names
from ledgerfold.readmodel.dao import tables
from ledgerfold.readmodel.queries import along_indexes
from ledgerfold.schema.database import Database

_OWN = SQL("{} and id < %(before)s order by id desc").format(
    indexes.matching(tables.Notification.__table__, Placeholder("deployment"), {"address": Placeholder("address")})
)
_FLAG = SQL(
    """select true from ledgerfold.read_flags f
       where (f.address, f.event_id, f.tx_hash) = (%(address)s, n.event_id, n.tx_hash)"""
)
# Not an anti-join, which stale statistics turn into a loop over all flags for each notification.
_UNREAD = SQL(
    """(select event_id, tx_hash from {table} where {own})
       except select event_id, tx_hash from ledgerfold.read_flags where address = %(address)s"""
)
_BEYOND_ALL = 2**63 - 1


class Notification(NamedTuple):
    id: int
    address: str
    type: tables.Tone
    title: str
    message: str
    ledger: int
    tx_hash: str
    event_id: str
    created_at: datetime
    read: bool


async def newest(
    database: Database, build: Build, deployment_id: int, address: str, before: int | None, limit: int
) -> list[Notification]:
    query = "select {columns}, ({flag}) is not null from {table} n where {own} limit %(limit)s"
    bound = _BEYOND_ALL if before is None else before
    rows = await _run(database, build, query, deployment=deployment_id, address=address, before=bound, limit=limit)
    return [Notification(*row) for row in rows]


async def mark_read(
    database: Database, build: Build, deployment_id: int, address: str, number: int
) -> Notification | None:
    """Returns the notification with this id. It is marked only if it is this address's."""
    query = """with found as (select {columns} from {table} where (deployment, id) = (%(deployment)s, %(id)s)),
               marked as (
                   insert into ledgerfold.read_flags
                   select address, event_id, tx_hash from found where address = %(address)s on conflict do nothing
               )
               select *, address = %(address)s from found"""
    rows = await _run(database, build, query, deployment=deployment_id, address=address, id=number)
    return Notification(*rows[0]) if rows else None


async def mark_all_read(database: Database, build: Build, deployment_id: int, address: str) -> int:
    """Returns how many were unread. Inserting in one order keeps two such calls from a deadlock."""
    query = """with marked as (
                   insert into ledgerfold.read_flags
                   select %(address)s, * from ({unread}) unread order by event_id
                   on conflict do nothing returning 1
               )
               select count(*) from marked"""
    [(count,)] = await _run(database, build, query, deployment=deployment_id, address=address)
    return int(count)


async def _run(database: Database, build: Build, query: str, **values: object) -> list[tuple[Any, ...]]:
    table, columns = build.name_of(tables.Notification.__table__), names(Notification._fields[:-1])
    statement = SQL(query).format(
        table=table, columns=columns, own=_OWN, flag=_FLAG, unread=_UNREAD.format(table=table, own=_OWN)
    )
    return await along_indexes(database, statement, {"before": _BEYOND_ALL} | values)
