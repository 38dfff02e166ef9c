"""The types that a column can have, and what fits in each.

Everything here takes a whole column of values at once, so the work for each value happens in C.
"""

import math
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from operator import attrgetter
from types import NoneType
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec
from msgspec import Struct

TypeName: TypeAlias = Literal["integer", "number", "float", "boolean", "text", "bytes", "time", "date", "json"]

MAX_KEY_BYTES = 512  # so that the widest index entry stays under Postgres's limit of 2,704


class Misfit(ValueError):
    """A value that its column cannot hold."""


def _within(bits: int) -> Callable[[Sequence[int]], bool]:
    return lambda values: max(map(int.bit_length, values)) <= bits


def _is_storable(texts: Sequence[str]) -> bool:
    joined = "".join(texts)
    return "\0" not in joined and (joined.isascii() or joined.encode(errors="replace").decode() == joined)


def _is_utc(times: Sequence[datetime]) -> bool:
    """Any other zone would be lost in Postgres, so a row that is loaded would differ from one that stayed cached."""
    return all(zone and zone.utcoffset(None) == timedelta(0) for zone in set(map(attrgetter("tzinfo"), times)))


def _is_json(texts: Sequence[str]) -> bool:
    try:
        return all(map(msgspec.json.Decoder(msgspec.Raw).decode, texts))
    except ValueError:
        return False


class ColumnType(NamedTuple):
    python: type
    sql: str
    expected: str
    fits: Callable[[Sequence[Any]], bool] = bool
    from_json: str = "{0}::{1}"  # SQL that turns the text of a JSON value into this type


TYPES: dict[TypeName, ColumnType] = {
    "integer": ColumnType(int, "numeric", "an int under 2**1024", _within(1024)),
    "number": ColumnType(int, "bigint", "an int under 2**53", _within(53)),
    "float": ColumnType(float, "float8", "a finite float", lambda values: all(map(math.isfinite, values))),
    "boolean": ColumnType(bool, "boolean", "a bool"),
    "text": ColumnType(str, "text", "a str with no NUL or lone surrogate", _is_storable),
    "bytes": ColumnType(bytes, "bytea", "bytes", from_json="decode({0}, 'base64')"),
    "time": ColumnType(datetime, "timestamptz", "a datetime in UTC", _is_utc),
    "date": ColumnType(date, "date", "a date"),
    "json": ColumnType(str, "text", "JSON text, as from as_json(value)", _is_json),
}


class Column(Struct, frozen=True):
    name: str
    type: TypeName
    nullable: bool = False

    def check(self, values: Sequence[Any], *, indexed: bool) -> None:
        """Raises Misfit unless Postgres would store every value and give it back unchanged."""
        column_type, found = TYPES[self.type], set(map(type, values))
        if self.nullable and NoneType in found:
            values = [value for value in values if value is not None]
            found.remove(NoneType)
        if not values:
            return
        if found != {column_type.python} or not column_type.fits(values):
            wrong = ", ".join(sorted(each.__name__ for each in found - {column_type.python}))
            raise Misfit(f"{self.name} must be {column_type.expected}" + (f", not {wrong}" if wrong else ""))
        if indexed and self.type in ("text", "bytes"):
            raw = values if self.type == "bytes" or all(map(str.isascii, values)) else map(str.encode, values)
            if max(map(len, raw)) > MAX_KEY_BYTES:
                raise Misfit(f"{self.name} is in a key or an index, so it must be at most {MAX_KEY_BYTES} bytes")
