"""Streaming the log into an export."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO

import msgspec
from msgspec.structs import asdict

from ledgerfold.indexer.audit.digests import gaps_of
from ledgerfold.indexer.coverage import ALL, Coverage, Span, read_coverage
from ledgerfold.indexer.feed import Feed, Filter
from ledgerfold.indexer.stellar.position import end_of, last_whole_ledger, ledger_of
from ledgerfold.schema.database import Database
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.snapshots import snapshot
from ledgerfold.scripts.exports.lines import Format, Ledgers, Lines, Manifest, encode, heading, manifest_beside

_READ_SIZE = 2_000  # events


async def export(
    database: Database,
    file: Path,
    form: Format,
    wanted: Filter,
    first: int | None = None,
    last: int | None = None,
    *,
    overwrite: bool = False,
) -> Manifest:
    _refuse_to_replace(file, overwrite)
    async with snapshot(database) as now:
        coverage, feed, lines = await read_coverage(now), Feed(now), Lines()
        first, last = _range(coverage, wanted.contract, first, last)
        span = whole = Span(end_of(first - 1), end_of(last))
        with _whole(manifest_beside(file), overwrite) as beside, _whole(file, overwrite) as out:
            out.write(heading(form))
            while span.after < span.through:
                events, window = await feed.search(wanted, span, _READ_SIZE)
                out.write(encode(list(map(lines.next, events)), form))
                span = Span(window.through, span.through)
            filters = {name: value for name, value in asdict(wanted).items() if isinstance(value, str)}
            covered, gaps = _stretches(coverage, wanted.contract, whole)
            count, digest = lines.digester.count, lines.digester.digest()
            manifest = Manifest(
                1, form, coverage.passphrase, coverage.read_at, filters, first, last, covered, gaps, count, digest
            )
            beside.write(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest


def _range(coverage: Coverage, contract: str | None, first: int | None, last: int | None) -> tuple[int, int]:
    starts = [each.span.after for name in _watches(coverage, contract) for each in coverage.watches[name].stretches]
    if not starts:
        raise LedgerfoldError(f"Nothing has been scanned for {contract or 'any contract'}. See `ledgerfold status`.")
    start, end = max(1, last_whole_ledger(min(starts)) + 1), last_whole_ledger(coverage.horizon(contract))
    first, last = first or start, last or end
    if not start <= first <= last <= end:
        raise LedgerfoldError(f"Ledgers {first}-{last} are not a range within {start}-{end}, which the log covers.")
    return first, last


def _watches(coverage: Coverage, contract: str | None) -> list[str]:
    return [name for name in coverage.watches if contract is None or name in (contract, ALL)]


def _stretches(coverage: Coverage, contract: str | None, whole: Span) -> tuple[list[Ledgers], list[Ledgers]]:
    """What is covered of the span, and its gaps."""
    covered: list[Ledgers] = []
    gaps: list[Ledgers] = []
    for name in _watches(coverage, contract):
        unfilled = set(gaps_of(coverage, contract or name))
        for stretch in coverage.watches[name].stretches:
            part = Span(max(stretch.span.after, whole.after), min(stretch.span.through, whole.through))
            ledgers = Ledgers(name, stretch.kind, part.first_ledger, ledger_of(part.through))
            if part.size and stretch.kind in ("scanned", "imported"):
                covered.append(ledgers)
            elif part.size and stretch.span in unfilled:
                gaps.append(ledgers)
    return covered, gaps


@contextmanager
def _whole(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """The file takes its name only once it is complete and on disk."""
    _refuse_to_replace(path, overwrite)
    partial = path.with_name(f".{path.name}.{token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _refuse_to_replace(path, overwrite)
        partial.replace(path)
    except OSError as error:
        raise LedgerfoldError(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        if os.path.exists(partial):
            partial.unlink()


def _refuse_to_replace(path: Path, overwrite: bool) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise LedgerfoldError(f"{path} is not a regular file. Name a file to write.")
    if os.path.lexists(path) and not overwrite:
        raise LedgerfoldError(f"{path} exists. Choose another name, or replace it with --overwrite.")
