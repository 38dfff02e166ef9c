"""A contract's digest over a range of ledgers, put together from seals at a bounded cost."""

from collections import defaultdict

from msgspec import Struct

from ledgerfold.indexer.audit.hashing import BUCKET, hash_of
from ledgerfold.indexer.audit.receipts import Seal, prove
from ledgerfold.indexer.contracts import Contracts
from ledgerfold.indexer.coverage import Coverage, Span, read_coverage
from ledgerfold.indexer.stellar.position import end_of, ledger_of
from ledgerfold.schema.database import Database
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.snapshots import snapshot

# The most that one request hashes itself.
MOST_UNSEALED_EVENTS, _MOST_UNSEALED_RECEIPTS = 5_000, 50


class Digest(Struct, rename="camel"):
    contract: str
    from_ledger: int
    to_ledger: int
    count: int
    digest: str


class NotCovered(LedgerfoldError):
    pass


class NotSealed(LedgerfoldError):
    pass


class Tampered(LedgerfoldError):
    pass


async def read_digest(database: Database, contract: str, first: int | None = None, last: int | None = None) -> Digest:
    async with snapshot(database) as now:
        first, last = _covered(await read_coverage(now), contract, first, last)
        number = (await Contracts(now).numbers([contract])).get(contract)
        buckets = [] if number is None else await _buckets(now, number, first, last)
    count, digest = sum(each.events for each in buckets), hash_of(each.hash for each in buckets)
    return Digest(contract, first, last, count, digest.hex())


def gaps_of(coverage: Coverage, contract: str) -> list[Span]:
    """Accepted or not, unless something has filled them since."""
    return sorted({each.span for each in coverage.unfilled(contract, "scanned", "imported")})


def _covered(coverage: Coverage, contract: str, first: int | None, last: int | None) -> tuple[int, int]:
    if (span := coverage.of(contract)) is None:
        raise NotCovered(f"No ledger has been scanned for {contract}.")
    start, end = ledger_of(span.after) + 1, span.last_ledger
    first, last = start if first is None else first, end if last is None else last
    if first > last or coverage.skipped(contract, Span(end_of(first - 1), end_of(last))):
        gaps = ", ".join(f"{gap.first_ledger}-{gap.last_ledger}" for gap in gaps_of(coverage, contract))
        raise NotCovered(
            f"Ledgers {first}-{last} were not all scanned for this contract. Ask for a range within {start}-{end}"
            + (f" that avoids the gaps at {gaps}." if gaps else ".")
        )
    return first, last


async def _buckets(database: Database, contract: int, first: int, last: int) -> list[Seal]:
    fresh = await _unsealed(database, contract, first, last)
    stored = await database.rows(
        "select bucket, events, hash from ledgerfold.bucket_seals where contract = %s and bucket between %s and %s",
        [contract, first // BUCKET, last // BUCKET],
        binary=True,
    )
    whole = {
        bucket: Seal(events, sealed)
        for bucket, events, sealed in stored
        if sealed and bucket not in fresh and first <= bucket * BUCKET <= last + 1 - BUCKET
    }
    partial = ({bucket for bucket, *_ in stored} | fresh.keys()) - whole.keys()
    known = [(ledger, *seal) for ledgers in fresh.values() for ledger, seal in ledgers.items()]
    rest = await database.rows(
        f"""with fresh as (select * from unnest(%b::int[], %b::int[], %b::bytea[]) f (ledger, events, hash))
            select ledger / {BUCKET}, sum(events), sha256(string_agg(hash, '' order by ledger)) from (
                table fresh union all
                select s.* from unnest(%s::bigint[]) bucket, lateral (
                    select ledger, events, hash from ledgerfold.ledger_seals where contract = %s and ledger
                        between greatest(bucket * {BUCKET}, %s) and least(bucket * {BUCKET} + {BUCKET - 1}, %s)
                    offset 0) s
                where ledger not in (select ledger from fresh)) ledgers
            group by 1""",
        [*([row[column] for row in known] for column in range(3)), list(partial), contract, first, last],
    )
    whole |= {bucket: Seal(events, sealed) for bucket, events, sealed in rest}
    return [whole[bucket] for bucket in sorted(whole)]


async def _unsealed(database: Database, contract: int, first: int, last: int) -> dict[int, dict[int, Seal]]:
    """The seals that the worker has yet to store, by bucket and ledger."""
    waiting = await database.rows(
        """select receipt, events from ledgerfold.unsealed,
               lateral (select ledgers, contracts from ledgerfold.receipts where id = receipt offset 0) r
           where ledgers && int8range(%s, %s, '[]') and %s = any(contracts) limit %s""",
        [first, last, contract, _MOST_UNSEALED_RECEIPTS + 1],
    )
    if len(waiting) > _MOST_UNSEALED_RECEIPTS or sum(events for _, events in waiting) > MOST_UNSEALED_EVENTS:
        raise NotSealed(
            "These ledgers are not sealed yet. A running worker seals them once it has caught up; ask again then. "
            "With no worker, `ledgerfold export FILE --contract` gives the same digest."
        )
    proof = await prove(database, [receipt for receipt, _ in waiting])
    for difference in proof.differences.values():
        raise Tampered(f"{difference} Run `ledgerfold verify`.")
    fresh: defaultdict[int, dict[int, Seal]] = defaultdict(dict)
    for (number, ledger), seal in proof.seals.items():
        if number == contract and first <= ledger <= last:
            fresh[ledger // BUCKET][ledger] = seal
    return fresh
