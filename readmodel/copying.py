"""Rows as CSV for COPY. A row as a JSON array is nearly that already, and msgspec writes one in C."""

import re
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import astuple

from ledgerfold.readmodel.tables import Row, Table

OPTIONS = r"(format csv, null 'null', escape E'\\')"

_json_lines = msgspec.json.Encoder().encode_lines
_JSON_ESCAPE = re.compile(rb"\\(?:u....|.)")
_CSV_ESCAPES = (rb"\"", rb"\\")


def to_csv(table: Table, deployment: int, rows: Sequence[Row]) -> bytes:
    values: Iterable[Sequence[object]] = map(astuple, rows)
    if any(column.type == "bytes" for column in table.columns):
        values = ([rf"\x{each.hex()}" if type(each) is bytes else each for each in row] for row in values)
    # JSON escapes every line break inside a string, so each one here is between two rows.
    csv = b"%d,%b\n" % (deployment, _json_lines(values)[1:-2].replace(b"]\n[", b"\n%d," % deployment))
    return _JSON_ESCAPE.sub(_as_in_csv, csv) if b"\\" in csv else csv


def _as_in_csv(escape: re.Match[bytes]) -> bytes:
    return escape[0] if escape[0] in _CSV_ESCAPES else msgspec.json.decode(b'"%b"' % escape[0], type=str).encode()
