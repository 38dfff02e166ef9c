"""Declaring the events that a projection folds, and decoding a raw event into one."""

import inspect
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from enum import Flag, auto
from functools import partial
from typing import Any, ClassVar, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import FieldInfo

from ledgerfold.indexer.memo import Memo
from ledgerfold.indexer.stellar.events import RawEvent, symbols
from ledgerfold.indexer.stellar.position import ORIGIN
from ledgerfold.indexer.stellar.values import DecodeError, Kind, Reader, read_python, read_whole
from ledgerfold.readmodel import shapes
from ledgerfold.readmodel.declarations import TOPIC, DeclarationError, options_of, untyped_field_in

_MAX_PREFIX, _MAX_SYMBOL_BYTES = 2, 32


class Data(Flag):
    """How an event's data holds its fields. Several forms can be allowed at once."""

    SINGLE = auto()  # the first field itself
    VEC = auto()  # the fields in order
    MAP = auto()  # the fields by name


class Unrelated(DecodeError):
    """The event is another than the one declared, which is no reason to quarantine it."""


def _nowhere() -> RawEvent:
    return RawEvent(ORIGIN, 0, datetime.fromtimestamp(0, UTC), "0" * 64, b"")


class Event(Struct, kw_only=True, gc=False):
    """The base of a declared event. Its topic fields come first, in order, and then its data fields."""

    __prefixes__: ClassVar[tuple[tuple[str, ...], ...]]
    __symbols__: ClassVar[tuple[str, ...]]  # the first of each prefix
    __decode__: ClassVar[Callable[[RawEvent], Any]]

    origin: RawEvent = msgspec.field(default_factory=_nowhere, name="$origin")  # which no Symbol can be


E = TypeVar("E", bound=Event)


def event(*names: str, prefix: tuple[str, ...] | None = None, data: Data = Data.SINGLE) -> Callable[[type[E]], type[E]]:
    """The first topic is one of `names`, or the topics begin with `prefix`. Each may be a Symbol or a String.

    With neither, it stands for every event that no other declaration names, and has only its origin.
    """
    if not all(isinstance(each, str) for each in names):
        raise DeclarationError('@event takes the first topic, as in @event("mint"), or prefix=("pair", "swap").')
    if prefix is not None and (names or not isinstance(prefix, tuple | list) or len(prefix) > _MAX_PREFIX):
        raise DeclarationError('prefix is a tuple of up to two topics, such as ("pair", "swap"), and stands alone.')
    if not all(isinstance(each, str) and len(each.encode()) <= _MAX_SYMBOL_BYTES for each in prefix or names):
        raise DeclarationError(f"A topic that names an event is text of up to {_MAX_SYMBOL_BYTES} bytes.")
    if not isinstance(data, Data):
        raise DeclarationError(f"data is {data!r}, not Data.SINGLE, Data.VEC or Data.MAP.")
    prefixes = tuple((name,) for name in names) if prefix is None else (tuple(prefix),)

    def declare(event_type: type[E]) -> type[E]:
        try:
            if not issubclass(event_type, Event):
                raise DeclarationError("it must be a subclass of Event.")
            if "origin" in inspect.get_annotations(event_type):
                raise DeclarationError('every event has an origin. Write origin_: ... = field(name="origin").')
            if untyped := untyped_field_in(event_type):
                raise DeclarationError(f"{untyped}.")
            event_type.__decode__ = _matcher(event_type, prefixes, data)
        except DeclarationError as mistake:
            raise DeclarationError(f"Event {event_type.__qualname__}: {mistake}") from None
        event_type.__prefixes__, event_type.__symbols__ = prefixes, tuple(each[0] for each in prefixes if each)
        return event_type

    return declare


def _matcher(event_type: type[E], prefixes: Sequence[tuple[str, ...]], form: Data) -> Callable[[RawEvent], E]:
    """The fold has matched the first topic already."""
    if not prefixes:
        if any(field.required for field in msgspec.structs.fields(event_type)):
            raise DeclarationError("with no topic named, it has no fields. For an event with none, give prefix=().")
        return lambda raw: event_type(origin=raw)
    prefix = prefixes[0]
    decode = _decoder(event_type, len(prefix), form)

    def if_it_fits(raw: RawEvent) -> E:
        try:
            return decode(raw)
        except DecodeError:
            raise Unrelated from None

    def if_named(raw: RawEvent) -> E:
        if len(raw.topics) < 2 or symbols[raw.topics[1]] != prefix[1]:
            raise Unrelated
        return decode(raw)

    return (if_it_fits, decode, if_named)[len(prefix)]


def _decoder(event_type: type[E], named: int, form: Data) -> Callable[[RawEvent], E]:
    fields = [field for field in msgspec.structs.fields(event_type) if field.name != "origin"]
    topics = [field for field in fields if any(TOPIC in option.marks for option in options_of(field.type))]
    if fields[: len(topics)] != topics:
        raise DeclarationError("its topic fields must come before its data fields.")
    memos = list(map(_topic_values, topics))
    data = fields[len(topics) :]
    read_data, names = _data_reader(data, form), {"make": event_type, "memos": memos}
    # Trailing topics that may be None may also be left out.
    least = max((n for n, field in enumerate(topics, 1) if not shapes.may_be_none(field)), default=0)
    calls = {
        named + n: eval(_call(event_type, named, n, len(topics) - n, len(data)), names)
        for n in range(least, len(topics) + 1)
    }

    def decode(raw: RawEvent) -> E:
        if (call := calls.get(len(raw.topics))) is None:
            raise DecodeError(f"it has {len(raw.topics)} topics, not {' or '.join(map(str, calls))}")
        decoded: E = call(raw, raw.topics, read_whole(read_data, raw.value))
        return decoded

    return decode


class _Afresh(Memo[Any]):
    """Remembers nothing."""

    def __missing__(self, xdr: bytes) -> Any:
        return self._compute(xdr)


def _topic_values(field: FieldInfo) -> Memo[Any]:
    """A value that a handler could change is never shared between events."""
    read = partial(read_whole, shapes.reader_of(field.type, field.name))
    return Memo(read) if shapes.is_immutable(field.type) else _Afresh(read)


def _call(event_type: type[Event], named: int, topics: int, absent: int, values: int) -> str:
    """The call that makes an event, with each argument spelt out: passing them with `*` takes four times as long."""
    arguments = [f"memos[{n}][topics[{named + n}]]" for n in range(topics)] + ["None"] * absent
    arguments += [f"data[{n}]" for n in range(values)]
    parameters = [each for each in inspect.signature(event_type).parameters.values() if each.name != "origin"]
    arguments = [
        f"{each.name}={argument}" if each.kind is each.KEYWORD_ONLY else argument
        for each, argument in zip(parameters, arguments, strict=True)
    ]
    return f"lambda raw, topics, data: make({', '.join([*arguments, 'origin=raw'])})"


def _data_reader(fields: Sequence[FieldInfo], form: Data) -> Reader:
    """Reads the data as a list with a value for each field."""
    if not fields:
        return lambda xdr, at: ((), read_python(xdr, at)[1])
    readers: shapes.ByKind = {}
    if Data.SINGLE in form:
        if any(field.required for field in fields[1:]):
            raise DeclarationError("a single value fills only one data field; give data=Data.VEC or Data.MAP.")
        if any(field.default is msgspec.NODEFAULT for field in fields[1:]):
            raise DeclarationError("with a single value, the other data fields' defaults must be plain, such as None.")
        rest = [field.default for field in fields[1:]]  # every event shares these
        kinds = shapes.by_kind(fields[0].type, fields[0].name)
        readers |= {kind: _first_of(reader, rest) for kind, reader in kinds.items()}
    if Data.VEC in form:
        readers[int(Kind.VEC)] = shapes.by_position(fields)
    if Data.MAP in form:
        readers[int(Kind.MAP)] = shapes.by_name(fields)
    return shapes.one_of(readers, "the data")


def _first_of(reader: Reader, rest: list[Any]) -> Reader:
    def read(xdr: bytes, at: int) -> tuple[list[Any], int]:
        value, at = reader(xdr, at)
        return [value, *rest], at

    return read
