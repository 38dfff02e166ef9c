"""Declaring the events that a projection folds, and decoding a raw event into one."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from enum import Flag, auto
from functools import partial
from typing import Any, ClassVar, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import FieldInfo

from ledgerfold.indexer.memo import Memo
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import ORIGIN
from ledgerfold.indexer.stellar.values import DecodeError, Kind, Reader, read_python, read_whole
from ledgerfold.readmodel import shapes
from ledgerfold.readmodel.declarations import TOPIC, DeclarationError, options_of


class Data(Flag):
    """How an event's data holds its fields. Several forms can be allowed at once."""

    SINGLE = auto()  # the first field itself
    VEC = auto()  # the fields in order
    MAP = auto()  # the fields by name


def _nowhere() -> RawEvent:
    return RawEvent(ORIGIN, 0, datetime.fromtimestamp(0, UTC), "0" * 64, b"")


class Event(Struct, kw_only=True, gc=False):
    """The base of a declared event. Its topic fields come first, in order, and then its data fields."""

    __symbols__: ClassVar[tuple[str, ...]]
    __decode__: ClassVar[Callable[[RawEvent], Any]]

    origin: RawEvent = msgspec.field(default_factory=_nowhere)


E = TypeVar("E", bound=Event)


def event(*symbols: str, data: Data = Data.SINGLE) -> Callable[[type[E]], type[E]]:
    """The first topic is one of `symbols`, and may be a Symbol or a String.

    With no symbols, it stands for every event that no other declaration names, and has only its origin.
    """

    def declare(event_type: type[E]) -> type[E]:
        event_type.__symbols__ = symbols
        try:
            event_type.__decode__ = _decoder(event_type, data) if symbols else lambda raw: event_type(origin=raw)
        except DeclarationError as mistake:
            raise DeclarationError(f"Event {event_type.__qualname__}: {mistake}") from None
        return event_type

    return declare


def _decoder(event_type: type[E], form: Data) -> Callable[[RawEvent], E]:
    fields = [field for field in msgspec.structs.fields(event_type) if field.name != "origin"]
    topics = [field for field in fields if any(TOPIC in option.marks for option in options_of(field.type))]
    if fields[: len(topics)] != topics:
        raise DeclarationError("its topic fields must come before its data fields.")
    memos = [Memo(partial(read_whole, shapes.reader_of(field.type, field.name))) for field in topics]
    data = fields[len(topics) :]
    read_data, names = _data_reader(data, form), {"make": event_type, "memos": memos}
    # Trailing topics that may be None may also be left out.
    least = max((n for n, field in enumerate(topics, 1) if Kind.VOID not in _kinds(field)), default=0)
    calls = {n + 1: eval(_call(n, len(topics) - n, len(data)), names) for n in range(least, len(topics) + 1)}

    def decode(raw: RawEvent) -> E:
        if (call := calls.get(len(raw.topics))) is None:
            raise DecodeError(f"it has {len(raw.topics)} topics, not {' or '.join(map(str, calls))}")
        decoded: E = call(raw, raw.topics, read_whole(read_data, raw.value))
        return decoded

    return decode


def _call(topics: int, absent: int, values: int) -> str:
    """The call that makes an event, with each argument spelt out: passing them with `*` takes four times as long."""
    arguments = [f"memos[{n}][topics[{n + 1}]]" for n in range(topics)] + ["None"] * absent
    arguments += [f"data[{n}]" for n in range(values)]
    return f"lambda raw, topics, data: make({', '.join([*arguments, 'origin=raw'])})"


def _kinds(field: FieldInfo) -> shapes.ByKind:
    return {} if field.type is Any else shapes.by_kind(field.type, field.name)


def _data_reader(fields: Sequence[FieldInfo], form: Data) -> Reader:
    """Reads the data as a list with a value for each field."""
    if not fields:
        return lambda xdr, at: ((), read_python(xdr, at)[1])
    readers: shapes.ByKind = {}
    if Data.SINGLE in form:
        if any(field.required for field in fields[1:]):
            raise DeclarationError("a single value fills only one data field; give data=Data.VEC or Data.MAP.")
        rest = [shapes.default_of(field) for field in fields[1:]]
        if fields[0].type is Any:
            return _first_of(shapes.reader_of(Any, fields[0].name), rest)
        readers |= {kind: _first_of(reader, rest) for kind, reader in _kinds(fields[0]).items()}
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
