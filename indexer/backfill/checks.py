"""Checks that a source's ledgers are of the chain in the log, and that none of their events would be doubled."""

from collections.abc import Collection, Sequence

from ledgerfold.indexer import stored
from ledgerfold.indexer.backfill.sources import Decoders, Part, Source
from ledgerfold.indexer.coverage import ALL
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.ledgers import UNIFIED_EVENTS
from ledgerfold.indexer.stellar.position import end_of, pack
from ledgerfold.schema.database import Connection, Database
from ledgerfold.schema.errors import LedgerfoldError

_OTHER_CHAIN = "One of the two is of another chain, as after a network reset. Use another source, or another database."


async def check_source(database: Database, source: Source, passphrase: str | None, decoders: Decoders) -> None:
    """A reset keeps the passphrase, so the anchor is compared too if the source has it, whatever range is wanted."""
    [(ours, anchor, known)] = await database.rows(
        "select passphrase, anchor_ledger, anchor_hash from ledgerfold.network"
    )
    for holder, expected in (("NETWORK_PASSPHRASE is", passphrase), ("this database holds", ours)):
        if expected not in (None, source.passphrase):
            raise LedgerfoldError(
                f"{source.name} has the network {source.passphrase!r}, but {holder} {expected!r}. "
                "Use a source of that network."
            )
    for found in await source.read(range(anchor, anchor + 1), decoders) if anchor else ():
        if isinstance(found, Part):
            _agree(found, anchor, found.ledgers[0].hash, known)


async def check_chain(connection: Connection, parts: Sequence[Part], epoch: int) -> None:
    """Links consecutive ledgers to each other and to every hash that is known, and stores those at their ends."""
    first, last = parts[0].ledgers[0], parts[-1].ledgers[-1]
    cursor = await connection.execute(
        """select ledger, hash from ledgerfold.ledger_hashes where epoch = %s and ledger between %s and %s
           union all select anchor_ledger, anchor_hash from ledgerfold.network""",
        [epoch, first.sequence - 1, last.sequence],
    )
    known: dict[int, str] = dict(await cursor.fetchall())
    for part in parts:
        for ledger in part.ledgers:
            for sequence, said in ((ledger.sequence - 1, ledger.previous_hash), (ledger.sequence, ledger.hash)):
                _agree(part, sequence, said, known.setdefault(sequence, said))
    await connection.execute(
        "insert into ledgerfold.ledger_hashes values (%s, %s, %s), (%s, %s, %s) on conflict do nothing",
        [epoch, first.sequence - 1, first.previous_hash, epoch, last.sequence, last.hash],
    )


def _agree(part: Part, ledger: int, said: str, known: str) -> None:
    if said != known:
        raise LedgerfoldError(
            f"The hash chain is broken: by {part.name}, ledger {ledger} has the hash {said}, "
            f"but it is known as {known}. {_OTHER_CHAIN}"
        )


async def check_ids(log: Log, parts: Sequence[Part], contracts: Collection[str]) -> None:
    """Where ids depend on the source, it must give what the log holds of these contracts, id for id."""
    old = [ledger for part in parts for ledger in part.ledgers if not ledger.has_stable_ids]
    if not old:
        return
    numbers = None if ALL in contracts else list((await log.contracts.numbers(contracts)).values())
    rows = await log.database.rows(
        f"""select {stored.COLUMNS} from ledgerfold.log
            where position > %s and position <= %s and coalesce(contract = any(%s::int[]), true)""",
        [pack(end_of(old[0].sequence - 1)), pack(end_of(old[-1].sequence)), numbers],
    )
    given = {_identity(event) for ledger in old for event in ledger.events}
    for event in await stored.from_rows(rows, log.contracts):
        if _identity(event) not in given:
            raise LedgerfoldError(
                f"The log holds event {event.id} of ledger {event.ledger}, which this source numbers otherwise. "
                f"Before protocol {UNIFIED_EVENTS} ids depend on the source, so it could be logged twice. "
                "Leave such ledgers out of the range, or backfill into a new database."
            )


def _identity(event: RawEvent) -> tuple[object, ...]:
    return event.id, event.tx_hash, event.contract, event.topics, event.value
