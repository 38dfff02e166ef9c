"""Appending events that another indexer saw. They only fill what this log lacks, so the chain's own bytes win."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from psycopg.errors import UniqueViolation

from ledgerfold.indexer import stored
from ledgerfold.indexer.coverage import ALL, Coverage, Span, read_coverage
from ledgerfold.indexer.holes import accept_holes, cover, lacking
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import pack
from ledgerfold.schema import counters
from ledgerfold.schema.database import Connection
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.signals import notify


class Imported(NamedTuple):
    event: RawEvent
    original: str  # JSON


async def watch(log: Log, polled: Mapping[str, bool], projection: str) -> None:
    """Adds contracts to what is watched, and drops none. Of those that are new, only some may be wanted polled."""
    numbers = await log.contracts.register(polled)
    async with log.database.transaction() as connection:
        await connection.execute("lock ledgerfold.watches in exclusive mode")
        await connection.cursor().executemany(
            """insert into ledgerfold.watches (contract, rank, projections, settings, holds_horizon)
               select %(contract)s, case when %(polled)s then coalesce(max(rank) + 1, 0) end, array[%(name)s], '{}',
                   %(polled)s and not exists (select from ledgerfold.coverage)
               from ledgerfold.watches
               on conflict (contract) do update set projections = watches.projections || excluded.projections
               where not watches.projections @> excluded.projections""",
            [{"contract": numbers[each], "polled": wanted, "name": projection} for each, wanted in polled.items()],
        )


async def append(log: Log, contract: str, span: Span, batch: Sequence[Imported]) -> int:
    """Commits a contract's events in a span together with that span's coverage, and returns how many were new."""
    async with _claimed(log, contract) as (connection, coverage):
        number, holes = coverage.watches[contract].id, lacking(coverage, contract, span)
        new = [each for each in batch if any(hole.after < each.event.id <= hole.through for hole in holes)]
        events = [each.event for each in new]
        try:
            await stored.insert(connection, await stored.encode(events, {contract: number}, coverage.epoch))
        except UniqueViolation:
            raise LedgerfoldError(
                f"An event of {contract} in ledgers {span.first_ledger}-{span.last_ledger} has the id of another "
                "contract's event in this log, so the two come from different chains. Import into a new database."
            ) from None
        await connection.execute(
            """insert into ledgerfold.imported_events (position, epoch, original)
               select unnest(%s::bytea[]), %s, unnest(%s::text[])::jsonb""",
            [[pack(event.id) for event in events], coverage.epoch, [each.original for each in new]],
        )
        for hole in holes:
            await cover(connection, number, hole, "imported")
        if events and events[0].id <= max(coverage.horizon(), coverage.horizon(contract)):
            await connection.execute("update ledgerfold.network set rewrites = rewrites + 1")
        await counters.add(connection, "events_appended", {"import": len(new)})
    return len(new)


async def bridge(log: Log, contract: str) -> list[Span]:
    """Accepts the gaps between what was imported and what was scanned, which neither indexer saw, and returns them.

    A fold follows one unbroken span, and would otherwise leave out everything before such a gap.
    """
    async with _claimed(log, contract) as (connection, coverage):
        own = coverage.watches[contract].passable
        return await accept_holes(connection, coverage, contract, Span(own[0].after, own[-1].through))


@asynccontextmanager
async def _claimed(log: Log, contract: str) -> AsyncIterator[tuple[Connection, Coverage]]:
    """Fences any poller of the contract, and keeps it waiting, so that this coverage holds until the commit."""
    async with log.database.transaction() as connection:
        await connection.execute(
            """update ledgerfold.watches set revision = default
               where contract in (select id from ledgerfold.contracts where address = any(%s))""",
            [[contract, ALL]],
        )
        yield connection, await read_coverage(log.database)
        await notify(connection)
