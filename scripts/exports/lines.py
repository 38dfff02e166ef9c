"""An event as a line of an export, in both formats and both directions, and the manifest beside the lines."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from ledgerfold.api.items import Event, item_of
from ledgerfold.indexer.audit.hashing import Digester, line_of
from ledgerfold.indexer.stellar.events import RawEvent, from_base64, to_base64
from ledgerfold.indexer.stellar.position import is_position, ledger_of

Format: TypeAlias = Literal["jsonl", "csv"]


class Ledgers(Struct, rename="camel"):
    watch: str
    kind: str
    from_ledger: int
    to_ledger: int


class Manifest(Struct, rename="camel"):
    version: Literal[1]
    format: Format
    network: str | None
    exported_at: datetime
    filters: dict[str, str]
    from_ledger: int
    to_ledger: int
    coverage: list[Ledgers]
    gaps: list[Ledgers]
    count: int
    digest: str


def manifest_beside(file: Path) -> Path:
    return file.with_name(f"{file.name}.manifest.json")


class Line(Event, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    check: str = ""


class Lines:
    """Makes the lines of one file in turn. Each one's check follows from all before it, which locates a change."""

    def __init__(self) -> None:
        self.digester = Digester()
        self._checks = sha256()

    def next(self, event: RawEvent) -> Line:
        hashed = line_of(event)
        self.digester.add(event.ledger, hashed)
        self._checks.update(hashed)
        line = Line(*astuple(item_of(event)), self._checks.hexdigest()[:8])  # type: ignore[call-arg]
        if line.imported:  # the API leaves this XDR out, but the digest is over it
            line.topics_xdr, line.value_xdr = list(map(to_base64, event.topics)), to_base64(event.value)
        return line


def event_of(line: Line) -> RawEvent:
    """From only the fields that are digested. Raises ValueError."""
    if not is_position(line.id):
        raise ValueError("its id is not an event id")
    topics, value = tuple(map(from_base64, line.topics_xdr or ())), from_base64(line.value_xdr or "")
    kind = "imported" if line.imported else "system" if line.system else "contract"
    contract, successful = line.contract_id or "", not line.rolled_back
    return RawEvent(
        line.id, ledger_of(line.id), line.closed_at, line.tx_hash, value, topics, contract, kind, successful
    )


COLUMNS = Line.__struct_encode_fields__
_json = msgspec.json.Encoder()


def _cell(value: Any) -> str:
    """A cell is its value's JSON. A string trades its quotes for a leading apostrophe, so that no spreadsheet
    takes it for a formula, a number or a date.
    """
    text = _json.encode(value).decode()
    return f"'{text[1:-1]}" if text[0] == '"' else text


def cells_of(line: Line) -> list[str]:
    return list(map(_cell, astuple(line)))


def from_cells(cells: Sequence[str]) -> Line:
    """Raises ValueError."""
    if len(cells) != len(COLUMNS):
        raise ValueError(f"it has {len(cells)} cells in place of {len(COLUMNS)}")
    return msgspec.convert(dict(zip(COLUMNS, map(_value, COLUMNS, cells), strict=True)), Line)


def _value(column: str, cell: str) -> Any:
    try:
        return msgspec.json.decode(f'"{cell[1:]}"' if cell.startswith("'") else cell)
    except msgspec.DecodeError:
        raise ValueError(f"its `{column}` is {cell[:40]!r}, which no export holds") from None


from_json = msgspec.json.Decoder(Line).decode


def heading(form: Format) -> bytes:
    return _csv([COLUMNS]) if form == "csv" else b""


def encode(lines: Sequence[Line], form: Format) -> bytes:
    return _csv(map(cells_of, lines)) if form == "csv" else _json.encode_lines(lines)


def _csv(rows: Iterable[Sequence[str]]) -> bytes:
    # Quoted throughout, so that a spreadsheet that splits at semicolons starts no cell inside chain text.
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode()
