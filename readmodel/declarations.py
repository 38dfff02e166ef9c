"""The types that events and tables are declared with, and how an annotation is taken apart."""

from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypeVar, Union, get_args, get_origin

from ledgerfold.indexer.stellar.values import Kind
from ledgerfold.schema.errors import LedgerfoldError

T = TypeVar("T")


class DeclarationError(LedgerfoldError):
    """A mistake in a projection's own code."""


TOPIC, NUMBER = "topic", "number"

# A field that comes from a topic rather than from the data.
Topic: TypeAlias = Annotated[T, TOPIC]

# A ledger number or a count. It is served as a JSON number, where a plain `int` is served as a decimal string.
Number: TypeAlias = Annotated[int, NUMBER]

# In an event, each of these accepts one kind of value. A plain `int` accepts any integer, and `str` any text.
U32: TypeAlias = Annotated[int, Kind.U32, NUMBER]
I32: TypeAlias = Annotated[int, Kind.I32, NUMBER]
U64: TypeAlias = Annotated[int, Kind.U64]
I64: TypeAlias = Annotated[int, Kind.I64]
U128: TypeAlias = Annotated[int, Kind.U128]
I128: TypeAlias = Annotated[int, Kind.I128]
U256: TypeAlias = Annotated[int, Kind.U256]
I256: TypeAlias = Annotated[int, Kind.I256]
Address: TypeAlias = Annotated[str, Kind.ADDRESS]


class Option(NamedTuple):
    """One member of a union, with the marks that were put on it or on the union."""

    type: Any
    marks: tuple[object, ...]


def options_of(annotation: Any, marks: tuple[object, ...] = ()) -> list[Option]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return options_of(arguments[0], marks + arguments[1:])
    if origin in (Union, UnionType):
        return [option for each in arguments for option in options_of(each, marks)]
    if origin is Literal:
        return [Option(type(arguments[0]), marks)]
    return [Option(NoneType if annotation is None else annotation, marks)]
