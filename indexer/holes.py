"""The holes in a contract's coverage, which an import or a backfill finds and then fills or accepts."""

from collections.abc import Iterable

from ledgerfold.indexer.coverage import ALL, Coverage, Span
from ledgerfold.schema.database import Connection


def without(span: Span, taken: Iterable[Span]) -> list[Span]:
    parts, after = [], span.after
    for each in sorted(taken):
        parts.append(Span(after, min(each.after, span.through)))
        after = max(after, each.through)
    return [part for part in (*parts, Span(after, span.through)) if part.after < part.through]


def lacking(coverage: Coverage, contract: str, span: Span) -> list[Span]:
    """The parts of a span that were neither scanned nor imported."""
    return without(span, (each.span for each in coverage.stretches(contract) if each.kind in ("scanned", "imported")))


async def accept_holes(connection: Connection, coverage: Coverage, contract: str, span: Span) -> list[Span]:
    """Makes all of a span passable, and returns the parts that were not."""
    watch, shared = coverage.watches[contract], coverage.watches[ALL].passable if ALL in coverage.watches else []
    holes = without(span, watch.passable + shared)
    for hole in holes:
        await cover(connection, watch.id, hole, "accepted_gap")
    return holes


async def cover(connection: Connection, contract: int, span: Span, kind: str) -> None:
    """The span takes the place of any gap under it, and joins a stretch of its kind that it follows."""
    cursor = await connection.execute(
        """delete from ledgerfold.coverage where contract = %(contract)s and after < %(through)s
               and (through > %(after)s or (through, kind) = (%(after)s, %(kind)s))
           returning after, through, kind""",
        {"contract": contract, "kind": kind, **span._asdict()},
    )
    met = [(Span(after, through), was) for after, through, was in await cursor.fetchall()]
    span = Span(min([span.after, *(each.after for each, was in met if was == kind)]), span.through)
    stretches = [(span, kind), *((rest, was) for each, was in met for rest in without(each, [span]))]
    await cursor.executemany(
        "insert into ledgerfold.coverage values (%s, %s, %s, %s)", [(contract, *each, was) for each, was in stretches]
    )
