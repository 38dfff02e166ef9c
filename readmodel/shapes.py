"""Turns a type annotation into a reader that accepts only values of that shape."""

from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any, TypeAlias, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import FieldInfo

from ledgerfold.indexer.stellar.values import SCALARS, DecodeError, Kind, Reader, count_at, read_python, word_at
from ledgerfold.readmodel.declarations import DeclarationError, Option, options_of

_KINDS: dict[Any, Sequence[int]] = {
    NoneType: [Kind.VOID],
    bool: [Kind.BOOL],
    int: range(Kind.U32, Kind.I256 + 1),
    bytes: [Kind.BYTES],
    str: [Kind.STRING, Kind.SYMBOL],
}

# The readers of what follows a value's kind, for each kind that is accepted.
ByKind: TypeAlias = dict[int, Reader]


def reader_of(annotation: Any, name: str) -> Reader:
    return read_python if annotation is Any else one_of(by_kind(annotation, name), name)


def one_of(readers: ByKind, name: str) -> Reader:
    def read(xdr: bytes, at: int) -> tuple[Any, int]:
        (kind,) = word_at(xdr, at)
        if reader := readers.get(kind):
            return reader(xdr, at + 4)
        found = Kind(kind).name if kind < len(Kind) else f"of unknown kind {kind}"
        raise DecodeError(f"{name} is {found}, not {' or '.join(Kind(each).name for each in readers)}")

    return read


def by_kind(annotation: Any, name: str) -> ByKind:
    return {kind: reader for option in options_of(annotation) for kind, reader in _readers(option, name).items()}


def _readers(option: Option, name: str) -> ByKind:
    if kinds := [mark for mark in option.marks if isinstance(mark, Kind)] or _KINDS.get(option.type):
        return {int(kind): SCALARS[kind] for kind in kinds}
    if get_origin(option.type) is list:
        return {int(Kind.VEC): _list_of(reader_of(get_args(option.type)[0], f"an item of {name}"))}
    if isinstance(option.type, type) and issubclass(option.type, Struct):
        return {int(Kind.MAP): _into(option.type, by_name(msgspec.structs.fields(option.type)))}
    raise DeclarationError(f"{name} is {option.type}, which no value on the chain can be read as.")


def _list_of(read_item: Reader) -> Reader:
    def read(xdr: bytes, at: int) -> tuple[list[Any], int]:
        count, at = count_at(xdr, at)
        items = []
        for _ in range(count or 0):
            item, at = read_item(xdr, at)
            items.append(item)
        return items, at

    return read


def _into(make: Callable[..., object], read_fields: Reader) -> Reader:
    def read(xdr: bytes, at: int) -> tuple[object, int]:
        values, at = read_fields(xdr, at)
        return make(*values), at

    return read


def default_of(field: FieldInfo) -> Any:
    if field.required:
        raise DecodeError(f"{field.name} is missing")
    return field.default_factory() if field.default is msgspec.NODEFAULT else field.default


def by_position(fields: Sequence[FieldInfo]) -> Reader:
    """Reads a vec's body as these fields. Contracts grow their events, so further items are passed over."""
    readers = [reader_of(field.type, field.name) for field in fields]

    def read(xdr: bytes, at: int) -> tuple[list[Any], int]:
        count, at = count_at(xdr, at)
        count, values = count or 0, []
        for reader in readers[:count]:
            value, at = reader(xdr, at)
            values.append(value)
        for _ in range(count - len(readers)):
            _, at = read_python(xdr, at)
        if count < len(readers):
            values += map(default_of, fields[count:])
        return values, at

    return read


def by_name(fields: Sequence[FieldInfo]) -> Reader:
    """Reads a map's body as these fields, and passes over other keys."""
    readers = {field.encode_name: reader_of(field.type, field.name) for field in fields}
    read_key = reader_of(str, "a key")

    def read(xdr: bytes, at: int) -> tuple[list[Any], int]:
        count, at = count_at(xdr, at)
        found = {}
        for _ in range(count or 0):
            key, at = read_key(xdr, at)
            found[key], at = readers.get(key, read_python)(xdr, at)
        return [found[f.encode_name] if f.encode_name in found else default_of(f) for f in fields], at

    return read
