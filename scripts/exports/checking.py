"""Checking an export against its manifest, with no database."""

import csv
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

import msgspec

from ledgerfold.indexer.audit.verdicts import Verdict
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.exports.lines import (
    COLUMNS,
    Line,
    Lines,
    Manifest,
    cells_of,
    event_of,
    from_cells,
    from_json,
    manifest_beside,
)

_RESAVED = "If a spreadsheet or an editor saved this file again, check the original."


class _Difference(Exception):
    pass


def check_export(file: Path, manifest_file: Path | None = None) -> Verdict:
    manifest = _read_manifest(manifest_file or manifest_beside(file))
    try:
        with file.open(encoding="utf-8-sig") as text:
            _compare(text, manifest)
    except _Difference as difference:
        return Verdict("export", "differs", str(difference))
    except UnicodeDecodeError:
        raise LedgerfoldError(f"{file} is not UTF-8 text, as an export is. {_RESAVED}") from None
    except OSError as error:
        raise LedgerfoldError(f"{file} cannot be read: {error.strerror}.") from None
    span = f"ledgers {manifest.from_ledger}-{manifest.to_ledger}"
    return Verdict("export", "passed", f"{manifest.count:,} events in {span} have the digest {manifest.digest}.")


def _read_manifest(path: Path) -> Manifest:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Manifest)
    except OSError as error:
        raise LedgerfoldError(f"The manifest {path} cannot be read: {error.strerror}. See --manifest.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise LedgerfoldError(f"{path} is not an export's manifest: {error}.") from None


def _compare(text: TextIO, manifest: Manifest) -> None:
    lines, previous = Lines(), ""
    parse: Callable[[Any], Line] = from_cells if manifest.format == "csv" else from_json
    for number, record in _rows(text) if manifest.format == "csv" else _texts(text):
        try:
            found = parse(record)
            event = event_of(found)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise _Difference(f"Line {number} is not an exported event: {error}. {_RESAVED}") from None
        expected, where = lines.next(event), f"Line {number}, event {event.id},"
        if found.check != expected.check:
            raise _Difference(f"{where} was changed or added, or the line before it is missing.")
        # As JSON, because to Python 1, 1.0 and true are equal.
        if msgspec.json.encode(found) != (written := msgspec.json.encode(expected)):
            pairs = zip(COLUMNS, cells_of(found), cells_of(expected), strict=True)
            field = next(name for name, one, other in pairs if one != other)
            raise _Difference(f"{where} was changed: `{field}` does not follow from its id and XDR.")
        # A key that is given twice decodes to its last value, and another reader may take the first.
        if isinstance(record, str) and record.strip() != written.decode():
            raise _Difference(f"{where} is not written as an export writes it. {_RESAVED}")
        if event.id <= previous:
            raise _Difference(f"{where} is out of order.")
        ours = manifest.filters.get("contract", event.contract) == event.contract
        if not (ours and manifest.from_ledger <= event.ledger <= manifest.to_ledger):
            raise _Difference(f"{where} is not of the manifest's contract and ledgers.")
        previous = event.id
    if (count := lines.digester.count) != manifest.count:
        ending = f", the last being {previous}" if previous else ""
        raise _Difference(f"The file holds {count:,} events{ending}, and its manifest says {manifest.count:,}.")
    if (digest := lines.digester.digest()) != manifest.digest:
        raise _Difference(f"The events have the digest {digest}, and the manifest says {manifest.digest}.")


def _texts(text: TextIO) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(text, 1) if line.strip())


def _rows(text: TextIO) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(sys.maxsize)
    reader = csv.reader(text)
    rows = ((reader.line_num, row) for row in reader if "".join(row).strip())
    if tuple(next(rows, (0, ()))[1]) != COLUMNS:
        raise _Difference(f"The first line is not an export's heading, with commas between its names. {_RESAVED}")
    return rows
