"""Appending pages to the log, and reading a contract's events back for a fold."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from psycopg.errors import UniqueViolation

from ledgerfold.indexer import stored, watchlist
from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.coverage import ALL, MARKETS, Span, Watch
from ledgerfold.indexer.feed import Feed, Filter
from ledgerfold.indexer.markets.observations import documents
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.pages import Page
from ledgerfold.indexer.stellar.position import END, Position, end_of, ledger_of, pack, position_at, unpack
from ledgerfold.indexer.watchlist import Stream
from ledgerfold.schema import counters
from ledgerfold.schema.database import Connection, Database
from ledgerfold.schema.signals import Bell, notify

READ_SIZE = 10_000
_OBSERVATIONS_A_READ = 2_000
_RECENT_EVENTS = 40_000
_FEW_CONTRACTS = 25
# The node may not share an imported event's id, so one proves nothing about the chain.
_FROM_A_NODE = f"type <> {stored.TYPES['imported']}"


class Prepared(NamedTuple):
    page: Page
    events: list[RawEvent]  # those beyond their contract's coverage
    encoded: stored.Encoded


class _Recent(NamedTuple):
    epoch: int
    cursors: Mapping[str, Position]
    through: Position
    events: list[RawEvent]


async def insert_page(
    connection: Connection, epoch: int, span: Span, contracts: Sequence[int], source: str, reply: Reply
) -> int:
    cursor = await connection.execute(
        """insert into ledgerfold.pages (epoch, after, through, contracts, source, reply_id, reply_hash)
           values (%s, %s, %s, %s, %s, %s, %s) returning id""",
        [epoch, *span, list(contracts), source, reply.id, reply.hash],
    )
    [(page,)] = await cursor.fetchall()
    return int(page)


class Log:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._feed = Feed(database)
        self.contracts = self._feed.contracts
        self.appended = 0  # events, by this process
        self.adoptions = Bell()  # by this process
        self._recent: deque[_Recent] = deque(maxlen=256)

    async def prepare(self, stream: Stream, page: Page) -> Prepared:
        """All the work of an append that is ours, so that it can be done while Postgres writes the page before."""
        cursors = stream.cursors_for(page)
        events = [event for event in page.events if event.id > cursors.get(ALL, cursors.get(event.contract, END))]
        return Prepared(page, events, await self.encode(events, stream.epoch))

    async def append(self, stream: Stream, prepared: Prepared, source: str) -> None:
        """Commits a page's events with the coverage that they prove, and moves the stream on."""
        page, events, encoded = prepared
        cursors = stream.cursors_for(page)
        async with self.database.transaction() as connection:
            revision = await watchlist.advance(connection, stream, page)
            if events:
                witness = "insert into ledgerfold.witnesses values (%s) on conflict do nothing"
                await connection.execute(witness, [pack(events[-1].id)])
                span = Span(page.after, page.through)
                page_id = await insert_page(connection, stream.epoch, span, stream.ids, source, page.reply)
                new = await self._insert_new(connection, events, encoded, stream.epoch, page_id)
                await counters.add(connection, "events_appended", {"poll": new})
            await notify(connection, page.through)
        stream.committed(page, revision)
        self.appended += len(events)
        self._recent.append(_Recent(stream.epoch, cursors, page.through, events))
        while sum(len(each.events) for each in self._recent) > _RECENT_EVENTS:
            self._recent.popleft()

    async def read(self, watch: Watch, span: Span, epoch: int) -> tuple[list[RawEvent], Position]:
        """The first of a contract's events in a covered span, and the position that they are complete up to."""
        if watch.contract == MARKETS:
            return await self._observed(span)
        everything = watch.contract == ALL
        for page in self._recent:
            start = page.cursors.get(watch.contract, page.cursors.get(ALL, END))
            if page.epoch == epoch and start <= span.after < page.through <= span.through:
                after, contract = span.after, watch.contract
                return [e for e in page.events if e.id > after and (everything or e.contract == contract)], page.through
        wanted = Filter(contract=None if everything else watch.contract)
        events, window = await self._feed.search(wanted, span, READ_SIZE)
        return events, window.through

    async def read_many(self, contracts: Collection[str], span: Span) -> tuple[list[RawEvent], Position]:
        """As `read`. A few contracts are merged from their own index entries; for more, the log is walked once."""
        in_span = "position > %(after)s and position <= %(through)s"
        if len(contracts) <= _FEW_CONTRACTS:
            source = f"""unnest(%(contracts)s::int[]) one, lateral (
                             select * from ledgerfold.log where contract = any(array[one]) and {in_span}
                             order by contract, position limit %(limit)s) e"""
        else:  # the planner cannot see the inner limit, and so follows the index instead of sorting
            source = f"""(select * from ledgerfold.log where {in_span} order by position limit (select null::bigint)) e
                         where contract = any(%(contracts)s::int[])"""
        numbers = ",".join(map(str, (await self.contracts.numbers(contracts)).values()))
        rows = await self.database.rows(
            f"select {stored.COLUMNS} from {source} order by position limit %(limit)s",
            {
                "contracts": f"{{{numbers}}}",
                "after": pack(span.after),
                "through": pack(span.through),
                "limit": READ_SIZE,
            },
            binary=True,
        )
        events = await stored.from_rows(rows, self.contracts)
        return events, events[-1].id if len(events) == READ_SIZE else span.through

    async def adopt(self, parent: Watch, children: Collection[str], start: Position, epoch: int) -> None:
        numbers = await self.contracts.register(children)
        await watchlist.adopt(self.database, parent.id, numbers.values(), start, epoch)
        self.adoptions.wake()

    async def _observed(self, span: Span) -> tuple[list[RawEvent], Position]:
        """To a fold, an observation is an event with no topics, whose data is its JSON."""
        found = await documents(self.database, ledger_of(span.after), ledger_of(span.through), _OBSERVATIONS_A_READ)
        events = [RawEvent(position_at(n), n, run_at, "0" * 64, document, (), MARKETS) for n, run_at, document in found]
        return events, end_of(events[-1].ledger) if events else span.through

    async def newest(self, through: Position = END, contract: str | None = None) -> RawEvent | None:
        """Of one contract or of any, up to a position."""
        numbers = [] if contract is None else list((await self.contracts.numbers([contract])).values())
        only, order = ("", "") if contract is None else ("and contract = any(%(contract)s::int[])", "contract desc,")
        rows = await self.database.rows(
            f"""select {stored.COLUMNS} from ledgerfold.log where position <= %(through)s and {_FROM_A_NODE} {only}
                order by {order} position desc limit 1""",
            {"through": pack(through), "contract": numbers},
        )
        return next(iter(await stored.from_rows(rows, self.contracts)), None)

    async def witnesses(self) -> list[RawEvent]:
        """The newest event vouches for all that were confirmed beside it. Pages appended since need their own,
        because one stream may have logged a page of an old chain while another logged one of the new.
        The newest may come twice.
        """
        rows = await self.database.rows(
            # One look-up for each: on a log that has outgrown its statistics, "any" starts a parallel scan.
            f"""select e.* from ledgerfold.witnesses w, lateral (
                    select {stored.COLUMNS} from ledgerfold.log where position = w.position and {_FROM_A_NODE} offset 0
                ) e order by e.position"""
        )
        return [event for event in (*await stored.from_rows(rows, self.contracts), await self.newest()) if event]

    async def confirm(self, witnesses: Sequence[RawEvent]) -> None:
        query = "delete from ledgerfold.witnesses where position = any(%s)"
        await self.database.rows(query, [[pack(event.id) for event in witnesses]])

    async def encode(self, events: Sequence[RawEvent], epoch: int) -> stored.Encoded:
        return await stored.encode(events, await self.contracts.register({event.contract for event in events}), epoch)

    async def _insert_new(
        self, connection: Connection, events: Sequence[RawEvent], encoded: stored.Encoded, epoch: int, page_id: int
    ) -> int:
        """Returns how many were new. Only a watch that overlaps `all` meets a logged id; coverage sees to the rest."""
        while True:
            try:
                async with connection.transaction():
                    await stored.insert(connection, encoded, page_id)
                return len(events)
            except UniqueViolation:
                query = "select position from ledgerfold.log where position = any(%s)"
                cursor = await connection.execute(query, [[pack(event.id) for event in events]])
                logged = {unpack(position) for (position,) in await cursor.fetchall()}
                events = [event for event in events if event.id not in logged]
                encoded = await self.encode(events, epoch)
