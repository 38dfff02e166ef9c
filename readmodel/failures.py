"""The lasting record of quarantined events. A build's own quarantine goes when the build does."""

import asyncio
from contextlib import suppress

from ledgerfold.schema import counters
from ledgerfold.schema.database import Connection, Database
from ledgerfold.schema.signals import notify


async def record(connection: Connection, build: int, event_ids: list[str] | None = None) -> None:
    """Opens a record for these, or all, of a live build's quarantined events. An operator's decision stands."""
    await connection.execute(
        """insert into ledgerfold.failures (projection, contract, event_id, tx_hash, symbol, ledger)
           select projection, contract, event_id, tx_hash, symbol, left(event_id, 19)::bigint >> 32
           from ledgerfold.quarantine join ledgerfold.builds on id = build
           where build = %(build)s and state = 'live' and (%(ids)s::text[] is null or event_id = any(%(ids)s))
           order by event_id
           on conflict (projection, event_id, tx_hash) do update set resolved_at = null, resolution = null
           where failures.resolution in ('replayed', 'orphaned')""",
        {"build": build, "ids": event_ids},
    )


async def reconcile(connection: Connection, projection: str, build: int) -> None:
    """At a swap: closes what the new build could fold or a reorg took away, and opens what it could not."""
    closed = await connection.execute(
        """update ledgerfold.failures f set resolved_at = now(), resolution = case when contract = 'markets' or exists (
                select from ledgerfold.log e where encode(e.tx_hash, 'hex') = f.tx_hash and position
                    = int8send(left(event_id, 19)::bigint) || substr(int8send(right(event_id, 10)::bigint), 5)
            ) then 'replayed' else 'orphaned' end
            where projection = %s and resolved_at is null and not exists (
                select from ledgerfold.quarantine q
                where (q.build, q.event_id, q.tx_hash) = (%s, f.event_id, f.tx_hash))
            returning resolution""",
        [projection, build],
    )
    replayed = (await closed.fetchall()).count(("replayed",))
    left = await connection.execute(
        "select from ledgerfold.failures where projection = %s and resolved_at is null", [projection]
    )
    await record(connection, build)
    await counters.add(connection, "replay_outcomes", {"replayed": replayed, "still_failing": left.rowcount})


async def ask_for_replay(connection: Connection, projection: str) -> None:
    """Asks whichever worker folds the projection to rebuild it."""
    query = "update ledgerfold.builds set replay_wanted = true where projection = %s and state = 'live'"
    await connection.execute(query, [projection])
    await notify(connection)


async def is_replay_wanted(database: Database, projection: str) -> bool:
    query = "select 1 from ledgerfold.builds where projection = %s and state = 'live' and replay_wanted"
    return bool(await database.rows(query, [projection]))


async def replayed_within(database: Database, projection: str, seconds: float) -> bool:
    """Waits for the swap that answers `ask_for_replay`. The records are up to date by then."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while await is_replay_wanted(database, projection):  # noqa: ASYNC110 - the worker is another process
                await asyncio.sleep(0.05)
            return True
    return False
