"""A read model's values on the wire: in JSON, in a URL, and in a cursor."""

import base64
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from ledgerfold.api.parameters import Parameter, matching
from ledgerfold.readmodel.columns import MAX_KEY_BYTES, Column, TypeName
from ledgerfold.readmodel.tables import Table

_WHOLE, _HEX = "-?[0-9]{1,309}", "([0-9a-fA-F]{2})*"
_Time = Annotated[datetime, Meta(tz=True)]


class _Form(NamedTuple):
    wire: Any  # its type in JSON
    expected: str
    parse: Callable[[str], object]
    to_wire: Callable[[Any], object] | None = None


def _whole(text: str) -> int:
    return int(matching(_WHOLE)(text))


_FORMS: dict[TypeName, _Form] = {
    "integer": _Form(Annotated[str, Meta(pattern=f"^{_WHOLE}$")], "a whole number under 2^1024", _whole, str),
    "number": _Form(int, "a whole number under 2^53", _whole),
    "float": _Form(float, "a finite number", lambda text: msgspec.json.decode(text, type=float)),
    "boolean": _Form(bool, "true or false", lambda text: matching("true|false")(text) == "true"),
    "text": _Form(str, f"up to {MAX_KEY_BYTES} bytes of UTF-8, with no NUL", str),
    "bytes": _Form(
        Annotated[str, Meta(pattern=f"^{_HEX}$")],
        f"up to {MAX_KEY_BYTES} bytes in hex",
        lambda text: bytes.fromhex(matching(_HEX)(text)),
        bytes.hex,
    ),
    "time": _Form(
        _Time, "a time such as 2026-11-21T10:30:00Z", lambda text: msgspec.convert(text, _Time).astimezone(UTC)
    ),
    "date": _Form(date, "a date such as 2026-11-21", lambda text: msgspec.convert(text, date)),
    "json": _Form(Any, "JSON", str, msgspec.Raw),
}


def wire_type(column: Column) -> Any:
    wire = _FORMS[column.type].wire
    return wire | None if column.nullable else wire


def to_items(table: Table, rows: Sequence[Sequence[Any]]) -> list[dict[str, Any]]:
    names = [column.name for column in table.columns]
    items = [dict(zip(names, row, strict=True)) for row in rows]
    for column in table.columns:
        if to_wire := _FORMS[column.type].to_wire:
            for item in items:
                if item[column.name] is not None:
                    item[column.name] = to_wire(item[column.name])
    return items


def column_parameter(column: Column, place: str = "query") -> Parameter[object]:
    form = _FORMS[column.type]

    def parse(text: str) -> object:
        value = form.parse(text)
        column.check([value], indexed=True)
        return value

    return Parameter(column.name, form.expected, parse, _SCHEMAS[column.type], place)


_SCHEMAS = {name: msgspec.json.schema(form.wire) for name, form in _FORMS.items()}


def in_url(value: object) -> str:
    """An item's value as a filter or a key takes it, before it is quoted."""
    plain = msgspec.to_builtins(value)
    return plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()


def cursor_after(table: Table, item: dict[str, Any]) -> str:
    texts = [in_url(item[name]) for name in table.key]
    return base64.urlsafe_b64encode(msgspec.json.encode(texts)).decode().rstrip("=")


def cursor_parameter(table: Table) -> Parameter[dict[str, object]]:
    def parse(cursor: str) -> dict[str, object]:
        texts = msgspec.json.decode(base64.b64decode(cursor + "=" * (-len(cursor) % 4), "-_", True), type=list[str])
        parts = zip(table.key, texts, strict=True)
        return {name: column_parameter(table.column(name)).parse(text) for name, text in parts}

    return Parameter("cursor", "a nextCursor of this table", parse, {"type": "string"})
