"""A description of a contract's events, whichever source it came from. Its names are untrusted until `naming`."""

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

from msgspec import Struct

from ledgerfold.schema.errors import LedgerfoldError

MAX_EVENTS = 200
MAX_FIELDS = 64  # of one event or struct
MAX_DEPTH = 16
MAX_TYPES = 20_000  # in all events, counting each use


class TooLarge(LedgerfoldError):
    def __init__(self, what: str) -> None:
        super().__init__(f"The contract has {what}, which is more than init takes. Declare its events by hand.")


class ListOf(Struct, frozen=True):
    item: "Type"


class DictOf(Struct, frozen=True):
    key: "Type"
    value: "Type"

    @property
    def hashable(self) -> bool:
        return all(isinstance(each, str) and each != ANY for each in options_of(self.key))


class TupleOf(Struct, frozen=True):
    items: tuple["Type", ...]


class Alias(Struct, frozen=True):
    name: str
    type: "Type"


class OneOf(Struct, frozen=True):
    options: tuple["Type", ...]


class Field(Struct, frozen=True):
    name: str
    type: "Type"
    doc: str = ""
    key: str | None = None  # in a map


class Record(Struct, frozen=True):
    name: str
    fields: tuple[Field, ...]
    doc: str = ""
    tag: str | None = None  # for a case of a union, the Symbol in front of its values


# A scalar is the name that a projection declares it with, such as "I128".
Type: TypeAlias = str | ListOf | DictOf | TupleOf | Alias | OneOf | Record
Form: TypeAlias = Literal["SINGLE", "VEC", "MAP"]

ANY, NONE = "Any", "None"

# By the name that both a spec's type and a value's kind have.
SCALARS = {name: name for name in ("U32", "I32", "U64", "I64", "U128", "I128", "U256", "I256")} | {
    "BOOL": "bool",
    "VOID": NONE,
    "TIMEPOINT": "Timepoint",
    "DURATION": "Duration",
    "BYTES": "bytes",
    "STRING": "str",
    "SYMBOL": "str",
    "ADDRESS": "Address",
}


class Shape(Struct, frozen=True):
    """One kind of event."""

    name: str
    prefix: tuple[str, ...]  # the constant topics
    topics: tuple[Field, ...]
    data: tuple[Field, ...]
    form: Form
    doc: str = ""

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.topics + self.data


def options_of(type_: Type) -> tuple[Type, ...]:
    return type_.options if isinstance(type_, OneOf) else (type_,)


def one_of(types: Iterable[Type]) -> Type:
    distinct = dict.fromkeys(option for each in types for option in options_of(each))
    options = sorted(distinct, key=lambda option: option == NONE)
    if ANY in options or not options:
        options = [ANY, *(each for each in options if each == NONE)]  # None also lets a field be absent
    return options[0] if len(options) == 1 else OneOf(tuple(options))


def numbered(word: str, count: int) -> list[str]:
    """Names for values that have none."""
    return [word] if count == 1 else [f"{word}_{n}" for n in range(1, count + 1)]


def can_name_an_event(topic: str) -> bool:
    return 0 < len(topic.encode()) <= 32


def is_symbol(text: str) -> bool:
    return bool(re.fullmatch("[A-Za-z0-9_]{1,32}", text))
