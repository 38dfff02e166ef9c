"""Rows as CSV for COPY. A row as a JSON array is nearly that already, and msgspec writes one in C."""

import re
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import astuple

from ledgerfold.readmodel.tables import Row, Table

OPTIONS = r"(format csv, null 'null', escape E'\\')"

_to_json = msgspec.json.Encoder().encode
_JSON_ESCAPE = re.compile(rb"\\(?:u....|.)")
_CSV_ESCAPES = (rb"\"", rb"\\")


def to_csv(table: Table, deployment: int, rows: Sequence[Row]) -> bytes:
    values: Iterable[Sequence[object]] = map(astuple, rows)
    if any(column.type == "bytes" for column in table.columns):
        values = ([rf"\x{each.hex()}" if type(each) is bytes else each for each in row] for row in values)
    head = b"%d," % deployment
    csv = head + (b"\n" + head).join([array[1:-1] for array in map(_to_json, values)]) + b"\n"
    return _JSON_ESCAPE.sub(_as_in_csv, csv) if b"\\" in csv else csv


def _as_in_csv(escape: re.Match[bytes]) -> bytes:
    return escape[0] if escape[0] in _CSV_ESCAPES else msgspec.json.decode(b'"%b"' % escape[0], type=str).encode()
