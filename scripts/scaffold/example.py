"""Writes the project's test: an example of each event, and real ones where there are any."""

from collections.abc import Iterator, Sequence
from itertools import count

from ledgerfold import readmodel
from ledgerfold.indexer.stellar.events import RawEvent, to_base64
from ledgerfold.scripts.scaffold.code import INDENT, Brackets, Code, after, flat, imports, laid_out, literal
from ledgerfold.scripts.scaffold.module import LIBRARIES, stored
from ledgerfold.scripts.scaffold.naming import Model, Named
from ledgerfold.scripts.scaffold.shapes import NONE, Alias, DictOf, Field, ListOf, OneOf, Record, TupleOf, Type

_HEAD = '"""Run with `pytest`. The events are folded in memory, with no network or database."""\n'

_OTHER = """\
def test_an_event_that_is_not_declared_is_noted() -> None:
    [row] = fold(projection, [OtherEvent()]).rows(OtherEventRow)
    assert (row.ledger, row.symbol) == (1, None)"""

_KIT = {"account", "fold", "raw"}
_VALUES = {NONE: "None", "bool": "True", "bytes": 'b"bytes {}"', "str": '"text {}"', "Address": "account({})"}


def example_source(name: str, model: Model, seen: dict[str, RawEvent]) -> str:
    """`seen` has a real event for some of the tables."""
    tests = []
    for event in model.events:
        tests.append(_written_out(event))
        if event.table in seen:
            tests.append(_from_the_chain(event, seen[event.table]))
    body = "\n\n\n".join(tests or [_OTHER]) + "\n"
    classes = [each.name for each in model.types] + [n for each in model.events for n in (each.shape.name, each.row)]
    ours = {"ledgerfold.readmodel": set(readmodel.__all__) - {"event"}, "ledgerfold.readmodel.testing": _KIT}
    needed = imports(body, LIBRARIES, ours, {name: [*classes, "OtherEvent", "OtherEventRow", "projection"]})
    return f"{_HEAD}\n{needed}\n\n\n{body}"


def _written_out(event: Named) -> str:
    fields = event.shape.fields
    checks = [f"assert row.{each.name} == {stored(each)}" for each in fields] or ["assert row.ledger == 1"]
    return "\n".join(
        [
            f"def test_{event.table}_is_stored() -> None:",
            laid_out(after("event = ", _call(event.shape.name, fields, count(1))), 1),
            *(INDENT + line for line in [f"[row] = fold(projection, [event]).rows({event.row})", *checks]),
        ]
    )


def _from_the_chain(event: Named, real: RawEvent) -> str:
    topics = Brackets("[", [literal(to_base64(each)) for each in real.topics], "]")
    return "\n".join(
        [
            f"def test_{event.table}_is_read_from_the_chain() -> None:",
            laid_out(Brackets("event = raw(", [topics, literal(to_base64(real.value))]), 1),
            f"{INDENT}assert len(fold(projection, [event]).rows({event.row})) == 1",
        ]
    )


def _call(name: str, fields: Sequence[Field], numbers: Iterator[int]) -> Code:
    return Brackets(f"{name}(", [after(f"{each.name}=", _value(each.type, numbers)) for each in fields])


def _value(type_: Type, numbers: Iterator[int]) -> Code:
    """Values differ, so that a test sees two that are swapped."""
    match type_:
        case ListOf(item):
            return Brackets("[", [_value(item, numbers)], "]")
        case DictOf(key, value) if type_.hashable:
            return Brackets("{", [after(f"{flat(_value(key, numbers))}: ", _value(value, numbers))], "}")
        case DictOf(key, value):
            return _value(ListOf(TupleOf((key, value))), numbers)
        case TupleOf(items):
            return Brackets("(", [_value(each, numbers) for each in items], ",)" if len(items) == 1 else ")")
        case OneOf(options) if isinstance(options[0], ListOf | DictOf):
            return Brackets("cast(", ["Any", _value(options[0], numbers)])  # mypy may take it for another option
        case OneOf(options):
            return _value(options[0], numbers)
        case Alias():
            return _value(type_.type, numbers)
        case Record():
            return _call(type_.name, type_.fields, numbers)
    return _VALUES.get(type_, "{}").format(next(numbers))
