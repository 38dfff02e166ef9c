"""Who may act for a DAO, and what they can do. Each action commits with its audit row."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from psycopg.sql import SQL

from ledgerfold.indexer.coverage import ALL
from ledgerfold.readmodel import audit, failures
from ledgerfold.readmodel.dao.failed import Record
from ledgerfold.readmodel.dao.tables import Admin
from ledgerfold.readmodel.deployments import deployments
from ledgerfold.readmodel.state import State
from ledgerfold.schema.database import Database

_RESOLVE = "resolve_quarantined_event"


class Operator(NamedTuple):
    actor: audit.Actor
    contracts: list[str] | None  # those that they have a say over; None for every one
    home: str | None  # the first of those that is being indexed

    def governs(self, contract: str) -> bool:
        return self.contracts is None or contract in self.contracts


async def operator(database: Database, state: State, address: str, ip_address: str, *, listed: bool) -> Operator | None:
    """Only a DAO that is watched by name has admins here. Under `all`, anyone could deploy one and appoint themself."""
    actor, build = audit.Actor(address, ip_address), state.build("dao")
    named = [watch for watch in deployments(state.coverage, "dao") if watch.contract != ALL]
    polled = [watch.contract for watch in named if watch.polled]
    if listed:
        return Operator(actor, None, next(iter(polled), audit.NO_CONTRACT))
    if not build:
        return None
    query = SQL("select deployment from {} where deployment = any(%s) and address = %s")
    rows = await database.rows(query.format(build.name_of(Admin.__table__)), [[each.id for each in named], address])
    if not (own := [watch.contract for watch in named if (watch.id,) in rows]):
        return None
    home = next((contract for contract in polled if contract in own), None)
    # What names no DAO may concern any of them.
    return Operator(actor, [*own, audit.NO_CONTRACT] if home and set(polled) <= set(own) else own, home)


async def ask_for_replay(database: Database, actor: audit.Actor, record: Record) -> None:
    async with database.transaction() as connection:
        await failures.ask_for_replay(connection, "dao")
        await audit.write(connection, actor, record.contract, _RESOLVE, {"id": record.id, "event_id": record.event_id})


async def resolve(
    database: Database,
    actor: audit.Actor,
    contracts: Sequence[str],
    ids: list[int],
    resolution: Literal["resolved", "ignored"],
    note: str | None,
) -> int:
    """Closes those records of these contracts that are open, and folds nothing. Each contract gets an audit row."""
    async with database.transaction() as connection:
        cursor = await connection.execute(
            """update ledgerfold.failures set (resolved_at, resolution, note) = (now(), %s, %s)
               where projection = 'dao' and id = any(%s) and contract = any(%s) and resolved_at is null
               returning contract""",
            [resolution, note, ids, contracts],
        )
        closed = Counter(contract for (contract,) in await cursor.fetchall())
        for contract in contracts:
            payload = {"ids": ids, "resolution": resolution, "resolved_count": closed[contract], "note": note}
            await audit.write(connection, actor, contract, _RESOLVE, payload)
    return closed.total()
