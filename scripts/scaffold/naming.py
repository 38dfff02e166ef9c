"""Turns names from the chain into names that are safe in Python, in SQL and in a URL.

Nothing of the chain's reaches a file except through `named`, `code.literal` or `code.docstring`.
"""

import builtins
import keyword
import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from itertools import chain, count
from typing import NamedTuple

from msgspec.structs import replace

from ledgerfold import readmodel
from ledgerfold.readmodel import Row
from ledgerfold.scripts.scaffold.shapes import (
    Alias,
    DictOf,
    Field,
    ListOf,
    OneOf,
    Record,
    Shape,
    TooLarge,
    TupleOf,
    Type,
    is_symbol,
)

MAX_CLASSES = 1000
_LONGEST = 34  # a name may have 40 characters, which leaves room for a number

_CLASSES = {*dir(builtins), *readmodel.__all__, "Any", "Occurrence", "OtherEvent", "OtherEventRow", "I", "O"}
_TABLES = {"other_events"}
_FIELDS = {
    *keyword.kwlist,
    *dir(Row),
    *("bool", "bytes", "datetime", "dict", "field", "int", "list", "str", "tuple"),  # used in a class's body
    *("origin", "self", "l"),
    *("event_id", "ledger", "closed_at", "tx_hash", "deployment"),  # every table has these
    *("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"),  # and Postgres adds these
    *("contract", "cursor", "limit", "order"),  # the API's own parameters
}


class Named(NamedTuple):
    """An event whose `shape` has safe names throughout."""

    shape: Shape
    row: str
    table: str


class Model(NamedTuple):
    types: list[Record | Alias]  # each comes after those that it uses
    events: list[Named]


def named(shapes: Iterable[Shape]) -> Model:
    types, tables, events = _Types(), _Namespace(_TABLES), []
    for shape in shapes:
        table = tables.take(_snake(shape.name, "event"))
        name = types.classes.take(_camel(table))
        fields = types.fields(shape.fields)
        safe = replace(shape, name=name, topics=fields[: len(shape.topics)], data=fields[len(shape.topics) :])
        events.append(Named(safe, types.classes.take(f"{name}Row"), table))
    return Model(list(types.declared.values()), events)


def _snake(text: str, fallback: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    words = [word.lower() for word in re.findall("[A-Z]+[0-9]*(?![a-z])|[A-Z]?[a-z0-9]+", plain)]
    if not words or words[0][0].isdigit():
        words.insert(0, fallback)
    return "_".join(words)[:_LONGEST].rstrip("_")


def _camel(snake: str) -> str:
    name = "".join(map(str.capitalize, snake.split("_")))
    return f"Chain{name}" if name.startswith("Test") else name  # which pytest would take for a test


class _Namespace:
    def __init__(self, reserved: Iterable[str], joint: str = "_") -> None:
        self._reserved, self._joint = set(reserved), joint
        self._taken = set(self._reserved)

    def take(self, wanted: str, avoid: Container[object] = ()) -> str:
        first = f"{wanted}_" if wanted in self._reserved else wanted
        candidates = chain([first], (f"{wanted}{self._joint}{n}" for n in count(2)))
        name = next(each for each in candidates if each not in self._taken and each not in avoid)
        self._taken.add(name)
        return name


class _Types:
    def __init__(self) -> None:
        self.classes = _Namespace(_CLASSES, joint="")
        self.declared: dict[Record | Alias, Record | Alias] = {}

    def fields(self, fields: Sequence[Field]) -> tuple[Field, ...]:
        """A field with no key goes by its name, so no name may be another field's key."""
        names, safe = _Namespace(_FIELDS), []
        keys = {field.key for field in fields if is_symbol(field.key or "")}
        unclaimed = set(keys)
        for field in fields:
            key = field.key if field.key in unclaimed else None
            unclaimed.discard(key)
            name = names.take(_snake(field.name, "value"), avoid=keys - {key})
            safe.append(Field(name, self._of(field.type), field.doc, key))
        return tuple(safe)

    def _of(self, type_: Type) -> Type:
        match type_:
            case ListOf(item):
                return ListOf(self._of(item))
            case DictOf(key, value):
                return DictOf(self._of(key), self._of(value))
            case TupleOf(items):
                return TupleOf(tuple(map(self._of, items)))
            case OneOf(options):
                return OneOf(tuple(map(self._of, options)))
            case Record() | Alias():
                return self.declared.get(type_) or self._declare(type_)
        return type_

    def _declare(self, given: Record | Alias) -> Record | Alias:
        if len(self.declared) >= MAX_CLASSES:
            raise TooLarge(f"over {MAX_CLASSES:,} structs and unions in its events")
        name = self.classes.take(_camel(_snake(given.name, "value")))
        self.declared[given] = (
            Alias(name, self._of(given.type))
            if isinstance(given, Alias)
            else replace(given, name=name, fields=self.fields(given.fields))
        )
        return self.declared[given]
