"""Changes to what is watched and how far it is covered."""

from collections.abc import Collection, Mapping, Sequence

from psycopg.types.json import Jsonb

from ledgerfold.indexer.contracts import Contracts
from ledgerfold.indexer.coverage import ALL, Coverage, Span, read_coverage
from ledgerfold.indexer.stellar.pages import Page
from ledgerfold.indexer.stellar.position import Position
from ledgerfold.schema.database import Connection, Database, Fenced
from ledgerfold.schema.signals import notify


class Stream:
    """Contracts that are polled together, as they stood at the last commit."""

    def __init__(self, coverage: Coverage, contracts: Sequence[str]) -> None:
        watches = [coverage.watches[each] for each in contracts]
        self.contracts = list(contracts)
        self.ids = [watch.id for watch in watches]
        self.revisions = [watch.revision for watch in watches]
        self.epoch = coverage.epoch
        self.restart_after = min(filter(None, (watch.restart_after for watch in watches)), default=None)
        self.cursors = {each: span.through for each in contracts if (span := coverage.of(each))}
        self.stopped = {watch.contract for watch in watches if watch.gap}

    @property
    def filter(self) -> list[str] | None:
        return None if ALL in self.contracts else self.contracts

    @property
    def cursor(self) -> Position | None:
        return min(self.cursors.values(), default=None)

    def cursors_for(self, page: Page) -> dict[str, Position]:
        """Where each contract stands before this page. One may be a little ahead of the others, or not yet begun."""
        return {each: self.cursors.get(each, page.after) for each in self.contracts}

    def committed(self, page: Page, revision: int) -> None:
        self.cursors = {each: max(cursor, page.through) for each, cursor in self.cursors_for(page).items()}
        self.revisions = [revision] * len(self.ids)
        self.stopped = set()


async def record(
    database: Database, wanted: Mapping[str, Sequence[str]], settings: Mapping[str, Mapping[str, str]] | None = None
) -> None:
    """Makes this the list of contracts to poll, with their projections and settings. Any other keeps its data."""
    numbers = await Contracts(database).register(wanted)
    ids, projections = [numbers[each] for each in wanted], [",".join(sorted(names)) for names in wanted.values()]
    async with database.transaction() as connection:
        await connection.execute("lock ledgerfold.watches in exclusive mode")
        await connection.execute(
            """update ledgerfold.watches set rank = null, holds_horizon = false, error = null, revision = default
               where rank is not null and contract <> all(%s)""",
            [ids],
        )
        # Once a feed may have been read, a newcomer must not pull its horizon back.
        await connection.execute(
            """insert into ledgerfold.watches (contract, rank, projections, settings, holds_horizon)
               select contract, place - 1, string_to_array(projections, ','), settings,
                   not exists (select from ledgerfold.coverage where kind = 'scanned')
               from unnest(%s::int[], %s::text[], %s::jsonb[])
                   with ordinality listed (contract, projections, settings, place)
               on conflict (contract) do update
               set (rank, projections, settings) = (excluded.rank, excluded.projections, excluded.settings)""",
            [ids, projections, [Jsonb((settings or {}).get(each, {})) for each in wanted]],
        )
        await connection.execute(
            """update ledgerfold.watches
               set (followed, holds_horizon, error, revision) = (not followed, holds_horizon and rank is not null,
                   null, default)
               where followed <> (parents && %s::int[])""",
            [ids],
        )
        await notify(connection)


async def adopt(database: Database, parent: int, children: Collection[int], start: Position, epoch: int) -> None:
    """Has these polled for as long as their parent is. One that is listed or scanned already keeps its own start."""
    async with database.transaction() as connection:
        await connection.execute("lock ledgerfold.watches in exclusive mode")
        await connection.execute(
            """insert into ledgerfold.watches as w
                   (contract, projections, settings, holds_horizon, parents, followed, start_after)
               select child, '{}', '{}', false, array[contract], rank is not null, %(start)s
               from ledgerfold.watches, unnest(%(children)s::int[]) child
               where contract = %(parent)s and %(epoch)s = (select coalesce(max(epoch), 0) from ledgerfold.epochs)
               on conflict (contract) do update
               set parents = array_remove(w.parents, %(parent)s) || excluded.parents,
                   followed = w.followed or excluded.followed,
                   revision = excluded.revision,
                   start_after = case
                       when w.start_after <= excluded.start_after then w.start_after
                       when (w.rank is null or w.start_after is not null) and not exists (
                           select from ledgerfold.coverage where contract = w.contract and kind <> 'gap')
                       then excluded.start_after end""",
            {"parent": parent, "children": list(children), "start": start, "epoch": epoch},
        )
        await notify(connection)


async def advance(connection: Connection, stream: Stream, page: Page) -> int:
    """Extends the stream's coverage through a page, and returns its new revision."""
    revision = await _fence(connection, stream, page.latest_ledger)
    await connection.execute(
        """with moved as (
               select * from unnest(%(ids)s::int[], %(cursors)s::text[]) m (contract, cursor)
               where cursor < %(through)s collate "C"
           ), extended as (
               update ledgerfold.coverage c set through = %(through)s from moved
               where (c.contract, c.through, c.kind) = (moved.contract, moved.cursor, 'scanned')
               returning c.contract
           )
           insert into ledgerfold.coverage
           select contract, cursor, %(through)s, 'scanned' from moved where contract not in (table extended)""",
        {"ids": stream.ids, "cursors": list(stream.cursors_for(page).values()), "through": page.through},
    )
    await _join_horizon(connection, stream, page)
    return revision


async def note_poll(database: Database, stream: Stream, page: Page) -> None:
    """Records that the node answered with nothing new."""
    async with database.transaction() as connection:
        await connection.execute(
            """update ledgerfold.watches
               set latest_ledger = greatest(%s, latest_ledger), polled_at = now(), error = null
               where contract = any(%s)""",
            [page.latest_ledger, stream.ids],
        )
        await _join_horizon(connection, stream, page)


async def note_error(database: Database, ids: Sequence[int], error: str) -> None:
    await database.rows("update ledgerfold.watches set error = %s where contract = any(%s)", [error, list(ids)])


async def record_gap(database: Database, stream: Stream, lost: Span, latest_ledger: int, error: str) -> list[str]:
    """Stops the stream's contracts at history that the node no longer has, and names those that were not stopped yet.

    The node's floor keeps rising, so a gap that an operator has accepted grows until a page follows it.
    A contract that has only been backfilled has no tail to stop, so the hole before its first live ledger is accepted.
    """
    async with database.transaction() as connection:
        cursor = await connection.execute(
            """select contract from ledgerfold.watches w where contract = any(%s) and polled_at is null
                   and exists (select from ledgerfold.coverage where contract = w.contract and kind = 'scanned')""",
            [stream.ids],
        )
        backfilled = [number for (number,) in await cursor.fetchall()]
        revision = await _fence(connection, stream, latest_ledger)
        cursor = await connection.execute(
            """with behind as (
                   select * from unnest(%(ids)s::int[], %(cursors)s::text[]) b (contract, cursor)
                   where cursor < %(through)s collate "C"
               ), grown as (
                   update ledgerfold.coverage c set through = %(through)s from behind
                   where (c.contract, c.through, c.kind) = (behind.contract, behind.cursor, 'accepted_gap')
                   returning c.contract
               ), opened as (
                   insert into ledgerfold.coverage
                   select contract, cursor, %(through)s,
                       case when contract = any(%(backfilled)s::int[]) then 'accepted_gap' else 'gap' end
                   from behind where contract not in (table grown)
                   returning contract, kind
               )
               update ledgerfold.watches set holds_horizon = false, error = %(error)s
               where contract in (select contract from opened where kind = 'gap') returning contract""",
            {
                "error": error,
                "backfilled": backfilled,
                "ids": stream.ids,
                "cursors": [stream.cursors.get(each, lost.after) for each in stream.contracts],
                "through": lost.through,
            },
        )
        stopped = {stream.contracts[stream.ids.index(number)] for (number,) in await cursor.fetchall()}
        await notify(connection)
    stream.revisions = [revision] * len(stream.ids)
    stream.cursors |= {each: max(at, lost.through) for each, at in stream.cursors.items() if each not in stopped}
    newly, stream.stopped = stopped - stream.stopped, stopped
    return sorted(newly)


async def accept_gaps(database: Database, contract: str | None = None) -> list[tuple[str, Span]]:
    """Lets tailing go on after the gaps of one contract, or of all. They stay on record.

    A contract that is polled with the whole network is stopped by that scan's gap, so naming it accepts that one.
    """
    if contract and (watch := (await read_coverage(database)).watches.get(contract)) and not watch.gap:
        contract = ALL
    async with database.transaction() as connection:
        cursor = await connection.execute(
            """update ledgerfold.watches set revision = default, error = null
               where contract in (select contract from ledgerfold.coverage join ledgerfold.contracts on id = contract
                                  where kind = 'gap' and address = coalesce(%s, address))
               returning contract""",
            [contract],
        )
        cursor = await connection.execute(
            """update ledgerfold.coverage set kind = 'accepted_gap' from ledgerfold.contracts
               where id = contract and kind = 'gap' and contract = any(%s) returning address, after, through""",
            [[number for (number,) in await cursor.fetchall()]],
        )
        await notify(connection)
        return [(address, Span(after, through)) for address, after, through in await cursor.fetchall()]


async def _fence(connection: Connection, stream: Stream, latest_ledger: int) -> int:
    """Claims the stream for this transaction. Whatever it commits replaces any gap that it was stopped at."""
    cursor = await connection.execute(
        """with next as (select nextval('ledgerfold.revisions') as revision)
           update ledgerfold.watches w
           set revision = next.revision, latest_ledger = %s, polled_at = now(), error = null
           from next, unnest(%s::int[], %s::bigint[]) seen (contract, revision)
           where (w.contract, w.revision) = (seen.contract, seen.revision)
           returning w.revision""",
        [latest_ledger, stream.ids, stream.revisions],
    )
    claimed = await cursor.fetchall()
    if len(claimed) != len(stream.ids):
        raise Fenced
    await connection.execute("delete from ledgerfold.coverage where kind = 'gap' and contract = any(%s)", [stream.ids])
    return int(claimed[0][0])


async def _join_horizon(connection: Connection, stream: Stream, page: Page) -> None:
    """A stream that has caught up counts from now on. Its earlier events lie behind stream clients: a rewrite.

    The tip of a lagging node is not enough. It must also have reached the horizon, or it would pull that back.
    """
    if not page.at_tip:
        return
    await connection.execute(
        """with held as (
               select max(through) as through from ledgerfold.watches left join ledgerfold.coverage using (contract)
               where holds_horizon group by contract
           ), joined as (
               update ledgerfold.watches set holds_horizon = true
               where contract = any(%s) and (rank is not null or followed) and not holds_horizon
                   and %s >= (select coalesce(min(through), '') from held)
               returning 1
           )
           update ledgerfold.network set rewrites = rewrites + 1 where exists (table joined)""",
        [stream.ids, page.through],
    )
