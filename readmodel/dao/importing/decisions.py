"""What people did in ourdao-backend, which no fold can give back. A second import repeats and undoes none of it."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct
from psycopg.sql import SQL

from ledgerfold.indexer.stellar.position import is_position, ledger_of, pack
from ledgerfold.readmodel.builds import Build
from ledgerfold.readmodel.dao.importing.encoding import NO_HASH, hash_of
from ledgerfold.readmodel.dao.importing.source import Source
from ledgerfold.readmodel.dao.tables import Notification
from ledgerfold.schema.database import Database
from ledgerfold.schema.signals import notify

_IF_NEW = "with new as (insert into ledgerfold.imported_records values (%s, %s, %s) on conflict do nothing returning 1)"


class Count(Struct):
    found: int = 0  # in the source
    placed: int = 0  # of those, the ones that name something here


class Halt(Struct):
    id: int
    detected_at: datetime
    contract_id: str
    detail: str
    last_ledger: int | None = None


class _Failure(Struct):
    event_id: str
    created_at: datetime
    resolved_at: datetime | None = None
    resolution: str | None = None
    resolution_note: str | None = None


class _AuditEntry(Struct):
    id: int
    admin_address: str
    action: str
    created_at: datetime
    payload: msgspec.Raw
    ip_address: str | None = None


class _ReadFlag(Struct):
    address: str
    ledger: int | None = None
    tx_hash: str | None = None
    event_id: str | None = None


async def bring_halts(source: Source, database: Database) -> list[Halt]:
    """Returns those that are open there and new here. One that was cleared here stays cleared."""
    brought = []
    async for halts in source.rows("reorg_halts", Halt, "where cleared_at is null order by id"):
        for halt in halts:
            detail = f"ourdao-backend had halted on {halt.contract_id}: {halt.detail}"
            async with database.transaction() as connection:
                cursor = await connection.execute(
                    f"{_IF_NEW} insert into ledgerfold.halts (detected_at, ledger, detail) select %s, %s, %s from new",
                    ["halt", halt.id, halt.detected_at, halt.detected_at, halt.last_ledger or 0, detail],
                )
                if cursor.rowcount:
                    await connection.execute("update ledgerfold.watches set revision = default")
                    await notify(connection)
                    brought.append(halt)
    return brought


async def bring_failures(source: Source, database: Database, projection: str) -> Count:
    """The next rebuild closes those that we can fold. A decision that was made here stands."""
    count = Count()
    async for failures in source.rows("failed_events", _Failure, "order by id"):
        count.found += len(failures)
        async with database.transaction() as connection:
            for failure in (each for each in failures if is_position(each.event_id)):
                # With no reason given, it was closed by folding it.
                resolution = failure.resolution if failure.resolution in ("resolved", "ignored") else "replayed"
                cursor = await connection.execute(
                    """with event as (
                           select address, encode(tx_hash, 'hex') as tx_hash, symbol
                           from ledgerfold.log join ledgerfold.contracts on id = contract where position = %(position)s
                       ), recorded as (
                           insert into ledgerfold.failures (projection, contract, event_id, tx_hash, symbol, ledger,
                               created_at, resolved_at, resolution, note)
                           select %(projection)s, address, %(event_id)s, tx_hash, symbol, %(ledger)s,
                               %(created_at)s, %(resolved_at)s, %(resolution)s, %(resolution_note)s from event
                           on conflict (projection, event_id, tx_hash) do update
                           set (resolved_at, resolution, note)
                               = (excluded.resolved_at, excluded.resolution, excluded.note)
                           where excluded.resolution <> 'replayed'
                               and coalesce(failures.resolution, 'replayed') = 'replayed'
                       ) select from event""",
                    msgspec.structs.asdict(failure)
                    | {"projection": projection, "resolution": resolution if failure.resolved_at else None}
                    | {"position": pack(failure.event_id), "ledger": ledger_of(failure.event_id)},
                )
                count.placed += cursor.rowcount
    return count


async def bring_audit_trail(source: Source, database: Database, contract: str) -> int:
    """An entry belongs to the contract that its payload names, or else to the one given."""
    found = 0
    async for entries in source.rows("admin_audit_log", _AuditEntry, "order by id"):
        found += len(entries)
        async with database.transaction() as connection:
            await connection.cursor().executemany(
                f"""{_IF_NEW}
                    insert into ledgerfold.audit_log (admin_address, action, ip_address, created_at, contract, payload)
                    select %s, %s, %s, %s, coalesce(payload->>'contract_id', %s), payload
                    from new, (select %s::jsonb) given (payload)""",
                [
                    [
                        *("audit", each.id, each.created_at),
                        *(each.admin_address, each.action, each.ip_address, each.created_at),
                        *(contract, bytes(each.payload).decode()),
                    ]
                    for each in entries
                ],
            )
    return found


async def bring_read_flags(source: Source, database: Database, build: Build) -> Count:
    """A flag with no event id, or with one of another numbering, goes by its ledger and transaction.

    One whose event is logged is kept even if no notification is there yet, as when that event is quarantined.
    """
    query = SQL(
        """with flags as (
               select f.*, encode(e.tx_hash, 'hex') as logged_hash
               from unnest(%s::text[], %s::bigint[], %s::text[], %s::text[], %s::bytea[])
                   with ordinality f (address, ledger, tx_hash, event_id, position, number)
               left join ledgerfold.log e on e.position = f.position
                   and encode(e.tx_hash, 'hex') in (coalesce(f.tx_hash, encode(e.tx_hash, 'hex')), %s)
           ), placed as (
               select number, address, event_id, logged_hash from flags where logged_hash is not null
               union all
               select number, n.address, n.event_id, n.tx_hash from flags f join {} n using (address, ledger)
               where logged_hash is null and n.tx_hash = coalesce(f.tx_hash, n.tx_hash)
           ), added as (
               insert into ledgerfold.read_flags (address, event_id, tx_hash)
               select address, event_id, logged_hash from placed on conflict do nothing
           ) select count(distinct number) from placed"""
    ).format(build.name_of(Notification.__table__))
    count = Count()
    async for flags in source.rows("notifications", _ReadFlag, "where read"):
        columns = [list(column) for column in zip(*map(_columns_of, flags), strict=True)]
        [(placed,)] = await database.rows(query, [*columns, NO_HASH])
        count.found, count.placed = count.found + len(flags), count.placed + placed
    return count


def _columns_of(flag: _ReadFlag) -> tuple[Any, ...]:
    position = pack(flag.event_id) if flag.event_id and is_position(flag.event_id) else None
    return flag.address, flag.ledger, hash_of(flag.tx_hash), flag.event_id, position
