"""The types that events and tables are declared with, and how an annotation is taken apart."""

import inspect
import sys
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypeVar, Union, get_args, get_origin

from ledgerfold.indexer.stellar.values import Kind
from ledgerfold.schema.errors import LedgerfoldError

T = TypeVar("T")
K = TypeVar("K")


class DeclarationError(LedgerfoldError):
    """A mistake in a projection's own code."""


def callers_line() -> str:
    """The file and line from which the running function was called."""
    frame = sys._getframe(2)  # inspect.stack would search every loaded module for each frame
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def untyped_field_in(declared: type) -> str | None:
    """Objects to `amount = 0`, which makes no field. Methods, ClassVars and constants in capitals are let be."""
    for name, value in vars(declared).items():
        is_plain = name[0].islower() and not hasattr(type(value), "__get__")
        if is_plain and name not in inspect.get_annotations(declared):
            return f"{name} needs a type after a colon, as in `{name}: int`"
    return None


TOPIC, NUMBER, JSON = "topic", "number", "json"

# A field that comes from a topic rather than from the data.
Topic: TypeAlias = Annotated[T, TOPIC]

# A ledger number or a count. It is served as a JSON number, where a plain `int` is served as a decimal string.
Number: TypeAlias = Annotated[int, NUMBER]

# A column that holds a nested value, as `as_json` writes it.
Json: TypeAlias = Annotated[str, JSON]

# A map as its entries in order, for keys that a `dict` cannot have.
Pairs: TypeAlias = Annotated[list[tuple[K, T]], Kind.MAP]

# In an event, each of these accepts one kind of value. A plain `int` accepts any integer, and `str` any text.
U32: TypeAlias = Annotated[int, Kind.U32, NUMBER]
I32: TypeAlias = Annotated[int, Kind.I32, NUMBER]
U64: TypeAlias = Annotated[int, Kind.U64]
I64: TypeAlias = Annotated[int, Kind.I64]
U128: TypeAlias = Annotated[int, Kind.U128]
I128: TypeAlias = Annotated[int, Kind.I128]
U256: TypeAlias = Annotated[int, Kind.U256]
I256: TypeAlias = Annotated[int, Kind.I256]
Timepoint: TypeAlias = Annotated[int, Kind.TIMEPOINT]
Duration: TypeAlias = Annotated[int, Kind.DURATION]
Address: TypeAlias = Annotated[str, Kind.ADDRESS]


class Option(NamedTuple):
    """One member of a union, with the marks that were put on it or on the union."""

    type: Any
    marks: tuple[object, ...]

    @property
    def only(self) -> tuple[object, ...]:
        """The values of a Literal."""
        return next((get_args(mark) for mark in self.marks if get_origin(mark) is Literal), ())


def options_of(annotation: Any, marks: tuple[object, ...] = ()) -> list[Option]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return options_of(arguments[0], marks + arguments[1:])
    if origin in (Union, UnionType):
        return [option for each in arguments for option in options_of(each, marks)]
    if origin is Literal:
        return [Option(type(arguments[0]), (*marks, annotation))]
    if type(annotation).__name__ == "TypeAliasType":  # made by the `type` statement of Python 3.12
        return options_of(annotation.__value__, marks)
    return [Option(NoneType if annotation is None else annotation, marks)]
