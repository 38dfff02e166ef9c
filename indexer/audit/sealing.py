"""Storing the hashes of ledgers and buckets while the log is quiet, so that a digest need not read events."""

import asyncio
import time
from typing import NoReturn

import structlog

from ledgerfold.indexer.audit.hashing import BUCKET
from ledgerfold.indexer.audit.receipts import Proof, marks_of, prove
from ledgerfold.schema.database import Database
from ledgerfold.schema.snapshots import snapshot

logger = structlog.get_logger()

BATCH = 10  # receipts
_EVERY = 2.0  # seconds
_CATCHING_UP = 5_000  # events appended within that time; a live network stays far below

# The seal of the bucket `b`, from those of its ledgers.
BUCKET_SEAL = f"""select coalesce(sum(events), 0), sha256(string_agg(hash, '' order by ledger))
                  from ledgerfold.ledger_seals where contract = b.contract
                      and ledger between b.bucket * {BUCKET} and b.bucket * {BUCKET}::bigint + {BUCKET - 1}"""


async def keep_sealed(database: Database) -> NoReturn:
    await database.rows("update ledgerfold.unsealed set refused = false where refused")  # they may have been restored
    while True:
        await asyncio.sleep(_EVERY)
        while await _is_due(database):
            began = time.monotonic()
            await seal_next(database)
            await asyncio.sleep(time.monotonic() - began)  # folds share this thread


async def _is_due(database: Database) -> bool:
    [(due,)] = await database.rows(
        """select count(*) > 0 and coalesce(sum(events) filter (where queued_at > now() - %s * interval '1s'), 0) < %s
           from ledgerfold.unsealed where not refused""",
        [_EVERY, _CATCHING_UP],
    )
    return bool(due)


async def seal_next(database: Database) -> bool:
    """Whether there was anything to seal."""
    async with snapshot(database) as now:
        # Taken before the snapshot is, so that neither a recovery nor another sealer comes between.
        await now.rows("lock ledgerfold.ledger_seals in share row exclusive mode")
        taken = await now.rows(
            """delete from ledgerfold.unsealed where receipt = any(array(
                   select receipt from ledgerfold.unsealed where not refused order by receipt limit %s))
               returning receipt""",
            [BATCH],
        )
        if receipts := [receipt for (receipt,) in taken]:
            await _store(now, await prove(now, receipts))
    return bool(receipts)


async def _store(database: Database, proof: Proof) -> None:
    for receipt, difference in proof.differences.items():
        logger.error(f"{difference} It is left unsealed. Run `ledgerfold verify`.", action="tampered")
        await database.rows(
            """insert into ledgerfold.unsealed (receipt, events, refused) values (%s, 0, true)
               on conflict (receipt) do update set refused = true""",
            [receipt],
        )
    await database.rows(
        "insert into ledgerfold.marks select unnest(%b::bigint[]), unnest(%b::bytea[]) on conflict do nothing",
        [list(proof.lines), list(map(marks_of, proof.lines.values()))],
    )
    if not proof.seals:
        return
    await database.rows(
        f"""with sealed as (
                insert into ledgerfold.ledger_seals select * from unnest(%b::int[], %b::int[], %b::int[], %b::bytea[])
                on conflict (contract, ledger) do update set events = excluded.events, hash = excluded.hash
                returning contract, ledger)
            insert into ledgerfold.bucket_seals select distinct contract, ledger / {BUCKET} from sealed
            on conflict (contract, bucket) do update set events = null, hash = null
            where bucket_seals.hash is not null""",
        proof.seal_columns(),
    )
    await database.rows(
        f"update ledgerfold.bucket_seals b set (events, hash) = ({BUCKET_SEAL}) where hash is null and bucket < %s",
        [max(ledger for _, ledger in proof.seals) // BUCKET],
    )
