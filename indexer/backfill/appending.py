"""Committing a backfill's ledgers beside the live tail.

A fold follows one unbroken span, so each commit leaves a contract's coverage unbroken: what is still to be filled
behind its cursor is an accepted gap. The status then shows it, and a later run with no range takes it up.
Nothing is committed beyond a hole ahead of a tail, because only an operator may make a tail skip.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple, TypeAlias

from psycopg.errors import UniqueViolation
from psycopg.types.json import Jsonb

from ledgerfold.indexer import stored
from ledgerfold.indexer.backfill.checks import check_chain, check_ids
from ledgerfold.indexer.backfill.sources import Part, Source
from ledgerfold.indexer.coverage import ALL, Coverage, Span, Watch, read_coverage
from ledgerfold.indexer.holes import accept_holes, cover, lacking
from ledgerfold.indexer.log import Log, insert_page
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import ORIGIN, Position, end_of
from ledgerfold.schema import counters
from ledgerfold.schema.database import Connection
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.signals import notify

Wanted: TypeAlias = Mapping[str, Sequence[Span]]  # by contract, in chain order


def span_of(ledgers: range) -> Span:
    return Span(end_of(ledgers.start - 1), end_of(ledgers[-1]))


class Tail(NamedTuple):
    watch: Watch  # the contract's own, or the whole network's
    cursor: Position


def tail_of(coverage: Coverage, contract: str) -> Tail | None:
    """None if the contract has never been tailed."""
    own, shared = coverage.watches[contract], coverage.watches.get(ALL)
    watch = shared if shared and shared.polled and not own.polled_at else own
    cursor = max(_cursor_of(coverage, contract), watch.gap.after if watch.gap else ORIGIN)
    return Tail(watch, cursor) if watch.polled_at and (watch.gap or coverage.of(contract)) else None


def _cursor_of(coverage: Coverage, contract: str) -> Position:
    return covered.through if (covered := coverage.of(contract)) else ORIGIN


async def watch(log: Log, wanted: Mapping[str, Sequence[str]], settings: Mapping[str, Mapping[str, str]]) -> None:
    """Adds contracts and projections to what is watched, and drops none."""
    numbers = await log.contracts.register(wanted)
    async with log.database.transaction() as connection:
        await connection.execute("lock ledgerfold.watches in exclusive mode")
        await connection.cursor().executemany(
            """insert into ledgerfold.watches (contract, rank, projections, settings, holds_horizon)
               select %s, coalesce(max(rank) + 1, 0), %s::text[], %s, not exists (select from ledgerfold.coverage)
               from ledgerfold.watches
               on conflict (contract) do update set settings = watches.settings || excluded.settings,
                   projections = array(
                       select distinct unnest(watches.projections || excluded.projections) order by 1)""",
            [(numbers[each], sorted(names), Jsonb(settings.get(each, {}))) for each, names in wanted.items()],
        )
        await notify(connection)


async def append(log: Log, source: Source, wanted: Wanted, parts: Sequence[Part], epoch: int) -> int:
    """Commits what the log lacks of consecutive ledgers, with their coverage. Returns how many events were new."""
    span = span_of(range(parts[0].sequences.start, parts[-1].sequences.stop))
    await check_ids(log, parts, wanted)
    async with _held(log, wanted, epoch) as (connection, coverage):
        await check_chain(connection, parts, epoch)
        holes = {
            contract: found
            for contract, spans in wanted.items()
            if (found := [hole for each in _within(span, spans) for hole in lacking(coverage, contract, each)])
            and not ((tail := tail_of(coverage, contract)) and found[0].after > tail.cursor)
        }
        ids, written = [coverage.watches[each].id for each in holes], list[RawEvent]()
        for part, events in zip(parts, _new_events(coverage, holes, parts), strict=True):
            if events:
                page = await insert_page(connection, epoch, span_of(part.sequences), ids, source.name, part.reply)
                await _insert(log, connection, events, epoch, page)
                written += events
        for contract, spans in holes.items():
            await _bridge(connection, coverage, contract, Span(wanted[contract][0].after, spans[-1].through))
            for hole in spans:
                await cover(connection, coverage.watches[contract].id, hole, "scanned")
        await _fence_overtaken(connection, coverage, holes)
        behind = bool(written) and written[0].id <= max(map(coverage.horizon, [None, *coverage.watches.keys() & holes]))
        await connection.execute(
            "update ledgerfold.network set rewrites = rewrites + %s, passphrase = coalesce(passphrase, %s)",
            [int(behind), source.passphrase],
        )
        await counters.add(connection, "events_appended", {"backfill": len(written)})
    return len(written)


async def leave_gaps(log: Log, wanted: Wanted, epoch: int) -> None:
    """Puts on record what could not be had. Past a cursor it is an open gap, so that a tail still asks its node."""
    async with _held(log, wanted, epoch) as (connection, coverage):
        for contract, spans in wanted.items():
            if covered := coverage.of(contract):
                await _bridge(connection, coverage, contract, Span(spans[0].after, covered.through))
                watch, rest = coverage.watches[contract], Span(covered.through, spans[-1].through)
                if rest.size and not tail_of(coverage, contract) and not watch.gap:
                    await cover(connection, watch.id, rest, "gap")


@asynccontextmanager
async def _held(log: Log, wanted: Wanted, epoch: int) -> AsyncIterator[tuple[Connection, Coverage]]:
    """Keeps the pollers concerned waiting, and does not fence them, so that this coverage holds until the commit."""
    async with log.database.transaction() as connection:
        await connection.execute(
            """select from ledgerfold.watches
               where %s or contract in (select id from ledgerfold.contracts where address = any(%s))
               order by contract for no key update""",
            [ALL in wanted, [*wanted, ALL]],
        )
        coverage = await read_coverage(log.database)
        if coverage.halt or coverage.epoch != epoch:
            raise LedgerfoldError(
                "A reorg was found during the backfill. See `ledgerfold status`, then run this again."
            )
        yield connection, coverage
        await notify(connection)


def _within(span: Span, spans: Sequence[Span]) -> list[Span]:
    parts = (Span(max(span.after, each.after), min(span.through, each.through)) for each in spans)
    return [part for part in parts if part.after < part.through]


def _new_events(coverage: Coverage, holes: Wanted, parts: Sequence[Part]) -> list[list[RawEvent]]:
    """Coverage decides, not ids: an imported event is not logged again, whatever id it came with."""
    shared = holes.get(ALL, ())
    apart = coverage.watches.keys() - {ALL} if shared else ()
    spans = {each: [rest for hole in shared for rest in lacking(coverage, each, hole)] for each in apart}
    spans |= {each: [*spans.get(each, ()), *own] for each, own in holes.items()}

    def is_new(event: RawEvent) -> bool:
        return any(each.after < event.id <= each.through for each in spans.get(event.contract, shared))

    return [[event for ledger in part.ledgers for event in ledger.events if is_new(event)] for part in parts]


async def _insert(log: Log, connection: Connection, events: Sequence[RawEvent], epoch: int, page: int) -> None:
    try:
        await stored.insert(connection, await log.encode(events, epoch), page)
    except UniqueViolation:
        raise LedgerfoldError(
            f"An event in ledgers {events[0].ledger}-{events[-1].ledger} has the id of another contract's event in the "
            "log, as happens before protocol 23 when two sources number them. Use the source that gave those events, "
            "or backfill into a new database."
        ) from None


async def _bridge(connection: Connection, coverage: Coverage, contract: str, span: Span) -> None:
    """Accepts as a gap whatever is not passable from the start of this span or of the coverage, to the end of both."""
    starts = [span.after, *(each.span.after for each in coverage.watches[contract].stretches)]
    whole = Span(min(starts), max(span.through, _cursor_of(coverage, contract)))
    await accept_holes(connection, coverage, contract, whole)


async def _fence_overtaken(connection: Connection, coverage: Coverage, holes: Wanted) -> None:
    """Only a poller whose cursor has moved must start again from the database."""
    overtaken = [
        watch.id
        for contract, watch in coverage.watches.items()
        if any(holes[each][-1].through > _cursor_of(coverage, contract) for each in holes.keys() & {contract, ALL})
    ]
    await connection.execute(
        """update ledgerfold.watches w set revision = default,
               error = (select w.error from ledgerfold.coverage where contract = w.contract and kind = 'gap' limit 1)
           where contract = any(%s)""",
        [overtaken],
    )
