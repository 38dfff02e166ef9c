"""Checking the log against its receipts, and the seals against the log."""

from ledgerfold.indexer.audit.hashing import BUCKET
from ledgerfold.indexer.audit.receipts import Proof, prove
from ledgerfold.indexer.audit.sealing import BATCH, BUCKET_SEAL
from ledgerfold.indexer.audit.verdicts import Verdict
from ledgerfold.indexer.stellar.position import unpack
from ledgerfold.schema.database import Database
from ledgerfold.schema.snapshots import snapshot


async def check_log(database: Database) -> Verdict:
    async with snapshot(database) as now:
        [(logged, received)] = await now.rows(
            """select (select count(*) from ledgerfold.events),
                   (select coalesce(sum(length(positions) / 12), 0) from ledgerfold.receipts)"""
        )
        changed, wrong_seal = await _read_receipts(now)
        # Every event of a receipt is there, so equal counts leave room for no other.
        difference = changed or (logged != received and await _inserted(now)) or wrong_seal or await _stray_seal(now)
    if difference:
        return Verdict("log", "differs", difference)
    if not logged:
        return Verdict("log", "left out", "It holds no events.")
    return Verdict("log", "passed", f"{logged:,} events are as they were appended, and their digests match.")


async def _read_receipts(database: Database) -> tuple[str | None, str | None]:
    """The first event that differs, and the first seal."""
    after, wrong_seal = 0, None
    query = "select id from ledgerfold.receipts where id > %s order by id limit %s"
    while receipts := [receipt for (receipt,) in await database.rows(query, [after, 2 * BATCH])]:
        proof, after = await prove(database, receipts), receipts[-1]
        if proof.differences:
            return next(iter(proof.differences.values())), None
        wrong_seal = wrong_seal or await _wrong_seal(database, proof)
    return None, wrong_seal


async def _wrong_seal(database: Database, proof: Proof) -> str | None:
    if not proof.seals:
        return None
    wrong = await database.rows(
        f"""select (select address from ledgerfold.contracts where id = p.contract), ledger
            from unnest(%b::int[], %b::int[], %b::int[], %b::bytea[]) p (contract, ledger, events, hash)
            where case when (select (s.events, s.hash) = (p.events, p.hash) from ledgerfold.ledger_seals s
                             join ledgerfold.bucket_seals b on b.contract = p.contract and bucket = p.ledger / {BUCKET}
                             where (s.contract, s.ledger) = (p.contract, p.ledger)) then false
                  else not exists (select from ledgerfold.receipts r join ledgerfold.unsealed on receipt = r.id
                                   where ledgers @> p.ledger::bigint and p.contract = any(contracts) offset 0) end
            order by ledger limit 1""",
        proof.seal_columns(),
    )
    return next((_mismatch(contract, f"ledger {ledger}") for contract, ledger in wrong), None)


async def _inserted(database: Database) -> str:
    inserted = await database.rows(
        """select position, epoch from ledgerfold.events
           except select substr(own, generate_series(1, length(own), 12), 12), epoch
                  from (select positions || '' as own, epoch from ledgerfold.receipts offset 0) r
           order by position limit 1"""
    )
    if not inserted:
        return "The receipts name more events than the log holds."
    position = inserted[0][0]
    return f"Event {unpack(position) if len(position) == 12 else position.hex()} is in the log, and no append wrote it."


async def _stray_seal(database: Database) -> str | None:
    """A ledger's whose events are gone with their receipt, or a bucket's that its ledgers do not give."""
    stray = await database.rows(
        f"""select address, ledger, ledger from ledgerfold.ledger_seals s join ledgerfold.contracts on id = contract
            where not exists (select from ledgerfold.log where contract = s.contract and position > int4send(s.ledger)
                                  and position < int4send(s.ledger) || decode(repeat('ff', 9), 'hex') offset 0)
            union all
            select address, bucket * {BUCKET}, bucket * {BUCKET}::bigint + {BUCKET - 1}
            from ledgerfold.bucket_seals b join ledgerfold.contracts on id = contract, lateral ({BUCKET_SEAL}) s (n, h)
            where hash is not null and (events, hash) is distinct from (n, h)
            order by 2 limit 1"""
    )
    for contract, first, last in stray:
        return _mismatch(contract, f"ledger {first}" if first == last else f"ledgers {first}-{last}")
    return None


def _mismatch(contract: str, where: str) -> str:
    return f"The stored digest of {contract} in {where} is not that of its events."
