"""How far each webhook has been sent: its durable cursor."""

from collections.abc import Mapping

from msgspec import Struct

from ledgerfold.indexer.coverage import Coverage
from ledgerfold.indexer.stellar.position import ORIGIN, Position, last_whole_ledger, unpack
from ledgerfold.schema.database import Database, Fenced


class Cursor(Struct, frozen=True):
    start_after: Position
    through: Position
    epoch: int

    def after_reorgs(self, cuts: Mapping[int, Position]) -> "Cursor":
        """Back where the chains part, though not before its start. On a reset chain, that start means nothing."""
        if not (missed := [cut for epoch, cut in cuts.items() if epoch > self.epoch]):
            return self
        start = ORIGIN if ORIGIN in missed else self.start_after
        return Cursor(start, max(start, min(self.through, *missed)), max(cuts))


class WebhookStatus(Struct, frozen=True, rename="camel"):
    name: str
    to_ledger: int | None  # the last that is sent whole
    lag: int | None  # ledgers from there to the horizon
    error: str | None  # why the last attempt failed


async def record(database: Database, contracts: Mapping[str, str | None]) -> None:
    """Takes each webhook's contract filter, by name. Any other is dropped, and keeps its cursor."""
    await database.rows(
        """with dropped as (update ledgerfold.webhooks set dropped = true where name <> all(%(names)s::text[]))
           insert into ledgerfold.webhooks (name, contract)
           select * from unnest(%(names)s::text[], %(contracts)s::text[])
           on conflict (name) do update set contract = excluded.contract, dropped = false""",
        {"names": list(contracts), "contracts": list(contracts.values())},
    )


async def read_cursor(database: Database, name: str) -> Cursor | None:
    found = await database.rows(
        "select start_after, through, epoch from ledgerfold.webhooks where name = %s and through is not null", [name]
    )
    return Cursor(*found[0]) if found else None


async def read_cuts(database: Database) -> dict[int, Position]:
    """Where each epoch after the first began."""
    return {epoch: unpack(cut) for epoch, cut in await database.rows("select epoch, cut from ledgerfold.epochs")}


async def move(database: Database, name: str, old: Cursor | None, new: Cursor) -> None:
    """Raises Fenced if another sender has moved it, or if the chain has been replaced."""
    moved = await database.rows(
        """update ledgerfold.webhooks set start_after = %s, through = %s, epoch = %s, error = null, dropped = false
           where name = %s and through is not distinct from %s and epoch = %s
               and not exists (select from ledgerfold.epochs e where e.epoch > %s)
           returning 1""",
        [new.start_after, new.through, new.epoch, name, old and old.through, old.epoch if old else 0, new.epoch],
    )
    if not moved:
        raise Fenced


async def note_error(database: Database, name: str, error: str) -> None:
    await database.rows("update ledgerfold.webhooks set error = %s, dropped = false where name = %s", [error, name])


async def read_statuses(database: Database, coverage: Coverage) -> list[WebhookStatus]:
    statuses = []
    for name, contract, through, error in await database.rows(
        "select name, contract, through, error from ledgerfold.webhooks where not dropped order by name"
    ):
        sent = max(0, last_whole_ledger(through)) if through else None
        lag = None if sent is None else max(0, last_whole_ledger(coverage.horizon(contract)) - sent)
        statuses.append(WebhookStatus(name, sent, lag, error))
    return statuses
