"""Writes the projection: for each event its declaration, its table and its handler."""

from collections.abc import Sequence

from ledgerfold import readmodel
from ledgerfold.scripts.scaffold.code import INDENT, WIDTH, Brackets, Code, docstring, imports, laid_out, literal
from ledgerfold.scripts.scaffold.naming import Model, Named
from ledgerfold.scripts.scaffold.shapes import (
    NONE,
    SCALARS,
    Alias,
    DictOf,
    Field,
    ListOf,
    OneOf,
    Record,
    Shape,
    TupleOf,
    Type,
    options_of,
)

_HEAD = '''\
"""The contract's events, each with a table and a handler. This file is yours to edit.

A table is served at /api/v1/models/{name}/TABLE, and can be filtered by its indexes.
With `ledgerfold run --reload`, each save rebuilds the tables from the log.
"""
'''

_OPENING = '''\
projection = Projection("{name}", version=1)


class Occurrence(Row):
    """The columns that say where on the chain an event took place."""

    event_id: str
    ledger: Number
    closed_at: datetime
    tx_hash: str


def place_of(event: Event) -> tuple[str, int, datetime, str]:
    origin = event.origin
    return origin.id, origin.ledger, origin.closed_at, origin.tx_hash'''

_CLOSING = '''\
@event()
class OtherEvent(Event):
    """Any event that is not declared above. /api/v1/events has its topics and data."""


@table("other_events", key="event_id", indexes=["symbol"])
class OtherEventRow(Occurrence):
    symbol: str | None


@projection.on
def record_other_event(event: OtherEvent, rows: Rows[OtherEventRow]) -> None:
    rows.add(OtherEventRow(*place_of(event), symbol=event.origin.symbol))
'''

_NARROW = ("U32", "I32")
_COLUMNS = (
    dict.fromkeys(set(SCALARS.values()) - {NONE}, "int")
    | dict.fromkeys(_NARROW, "Number")
    | {name: name for name in ("Address", "bool", "bytes", "str")}
)
_WIDER = {frozenset(["Number", "int"]): "int", frozenset(["Address", "str"]): "str"}

LIBRARIES = {"datetime": ["datetime"], "typing": ["Any", "cast"]}


def module_source(name: str, model: Model) -> str:
    parts = [_OPENING.format(name=name), *map(_type, model.types)]
    for each in model.events:
        parts += [_event(each.shape), _table(each), _handler(each)]
    body = "\n\n\n".join([*parts, _CLOSING])
    needed = imports(body, LIBRARIES, {"ledgerfold.readmodel": readmodel.__all__})
    return f"{_HEAD.format(name=name)}\n{needed}\n\n{body}"


def annotation(type_: Type) -> str:
    match type_:
        case ListOf(item):
            return f"list[{annotation(item)}]"
        case DictOf(key, value):
            return f"{'dict' if type_.hashable else 'Pairs'}[{annotation(key)}, {annotation(value)}]"
        case TupleOf(items):
            return f"tuple[{', '.join(map(annotation, items))}]"
        case OneOf(options):
            return " | ".join(map(annotation, options))
        case Record() | Alias():
            return type_.name
    return type_


def _type(declared: Record | Alias) -> str:
    if isinstance(declared, Record):
        bases = ["Struct"] if declared.tag is None else ["Struct", f"tag={literal(declared.tag)}"]
        return _class(declared.name, bases, declared.doc, [line for each in declared.fields for line in _field(each)])
    cases = [annotation(each) for each in options_of(declared.type)]
    for line in (f"{declared.name} = {' | '.join(cases)}", f"{INDENT}{' | '.join(cases)}"):
        if len(line) <= WIDTH:
            break
    else:
        line = INDENT + f"\n{INDENT}| ".join(cases)
    return f"{declared.name} = (\n{line}\n)" if line.startswith(INDENT) else line


def _class(name: str, bases: Sequence[str], doc: str, lines: list[str]) -> str:
    blocks = ["\n".join(block) for block in (docstring(doc), lines) if block] or [f"{INDENT}pass"]
    return laid_out(Brackets(f"class {name}(", bases, "):")) + "\n" + "\n\n".join(blocks)


def _field(field: Field, wrapper: str = "{}") -> list[str]:
    code: Code = f"{field.name}: {wrapper.format(annotation(field.type))}"
    if field.key not in (None, field.name):
        code = Brackets(f"{code} = field(", [f"name={literal(str(field.key))}"])
    return [laid_out(code, 1), *docstring(field.doc)]


def _event(shape: Shape) -> str:
    prefix = [literal(each) for each in shape.prefix]
    arguments: list[Code] = [prefix[0] if len(prefix) == 1 else Brackets("prefix=(", prefix)]
    if shape.data and shape.form != "SINGLE":
        arguments.append(f"data=Data.{shape.form}")
    lines = [line for each in shape.topics for line in _field(each, "Topic[{}]")]
    lines += [line for each in shape.data for line in _field(each)]
    return laid_out(Brackets("@event(", arguments)) + "\n" + _class(shape.name, ["Event"], shape.doc, lines)


def _column(type_: Type) -> str:
    options = options_of(type_)
    kinds = frozenset(_COLUMNS.get(annotation(each), "Json") for each in options if each != NONE)
    kind = min(kinds) if len(kinds) == 1 else _WIDER.get(kinds, "Json")
    return f"{kind} | None" if NONE in options and kind != "Json" else kind


def _table(event: Named) -> str:
    columns = {field.name: _column(field.type) for field in event.shape.fields}
    arguments: list[Code] = [literal(event.table), 'key="event_id"']
    if addresses := [literal(name) for name, column in columns.items() if column.startswith("Address")]:
        arguments.append(Brackets("indexes=[", addresses, "]"))
    lines = [f"{INDENT}{name}: {column}" for name, column in columns.items()]
    return laid_out(Brackets("@table(", arguments)) + "\n" + _class(event.row, ["Occurrence"], "", lines)


def stored(field: Field) -> str:
    """The expression that gives a field's column."""
    if _column(field.type) != "Json":
        return f"event.{field.name}"
    declared = annotation(field.type)
    # Only its declaration tells a narrow integer, which JSON gives as a number, from a wide one.
    narrow = any(each in declared for each in _NARROW)
    return f"as_json(event.{field.name}, {declared})" if narrow else f"as_json(event.{field.name})"


def _handler(event: Named) -> str:
    parameters = [f"event: {event.shape.name}", f"rows: Rows[{event.row}]"]
    row = Brackets(f"{event.row}(", ["*place_of(event)", *(f"{f.name}={stored(f)}" for f in event.shape.fields)])
    adding = laid_out(Brackets("rows.add(", [row]), 1)
    if "\n" in adding:
        adding = laid_out(row._replace(opening=f"row = {row.opening}"), 1) + f"\n{INDENT}rows.add(row)"
    return "\n".join(["@projection.on", laid_out(Brackets(f"def on_{event.table}(", parameters, ") -> None:")), adding])
