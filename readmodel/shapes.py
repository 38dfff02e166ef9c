"""Turns a type annotation into a reader that accepts only values of that shape."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from types import NoneType
from typing import Any, TypeAlias, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import FieldInfo, replace

from ledgerfold.indexer.stellar.values import SCALARS, DecodeError, Kind, Reader, count_at, read_python, then, word_at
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

_VEC, _MAP = int(Kind.VEC), int(Kind.MAP)
_structs: dict[type[Struct], Reader] = {}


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
    found: dict[int, list[Reader]] = {}
    for option in options_of(annotation):
        for kind, reader in _readers(option, name).items():
            found.setdefault(kind, []).append(then(reader, _among(option.only, name)) if option.only else reader)
    return {kind: _first_that_fits(list(dict.fromkeys(readers))) for kind, readers in found.items()}


def _readers(option: Option, name: str) -> ByKind:
    wanted, origin, arguments = option.type, get_origin(option.type), get_args(option.type)
    if wanted is Any:
        return dict.fromkeys(map(int, Kind), lambda xdr, at: read_python(xdr, at - 4))
    if origin is list and Kind.MAP in option.marks:
        return {_MAP: _pairs_of(get_args(arguments[0]), name)}
    if kinds := [mark for mark in option.marks if isinstance(mark, Kind)] or _KINDS.get(wanted):
        return {int(kind): SCALARS[kind] for kind in kinds}
    if origin is list or (origin is tuple and ... in arguments):
        items = _list_of(reader_of(arguments[0], f"an item of {name}"))
        return {_VEC: items if origin is list else then(items, tuple)}
    if origin is tuple:
        return {_VEC: _tuple_of([reader_of(each, f"an item of {name}") for each in arguments], name)}
    if origin is dict:
        if not is_immutable(arguments[0]):
            raise DeclarationError(f"{name} has keys that a dict cannot have. Declare it as Pairs[key, value].")
        return {_MAP: then(_pairs_of(arguments, name), dict)}
    if isinstance(wanted, type) and issubclass(wanted, IntEnum):
        return {int(Kind.U32): then(then(SCALARS[Kind.U32], _among(list(map(int, wanted)), name)), wanted)}
    if isinstance(wanted, type) and issubclass(wanted, Struct):
        config = wanted.__struct_config__
        return {_VEC if config.array_like or config.tag is not None else _MAP: _struct(wanted)}
    raise DeclarationError(f"{name} is {wanted}, which no value on the chain can be read as.")


def is_immutable(annotation: Any, inside: tuple[Any, ...] = ()) -> bool:
    for each in {option.type for option in options_of(annotation)}.difference(inside):
        parts = list(get_args(each))
        if each is Any or (get_origin(each) or each).__hash__ is None:
            return False
        if isinstance(each, type) and issubclass(each, Struct):
            if not each.__struct_config__.frozen:
                return False
            parts = [field.type for field in msgspec.structs.fields(each)]
        if not all(is_immutable(part, (*inside, each)) for part in parts):
            return False
    return True


def _first_that_fits(readers: Sequence[Reader]) -> Reader:
    def read(xdr: bytes, at: int) -> tuple[Any, int]:
        objections = []
        for reader in readers:
            try:
                return reader(xdr, at)
            except DecodeError as objection:
                objections.append(str(objection))
        raise DecodeError("; or ".join(objections))

    return read if len(readers) > 1 else readers[0]


def _among(allowed: Sequence[object], name: str) -> Callable[[object], object]:
    def check(value: object) -> object:
        if value not in allowed:
            raise DecodeError(f"{name} is {value!r}, not {' or '.join(map(repr, allowed))}")
        return value

    return check


def _pairs_of(types: Sequence[Any], name: str) -> Reader:
    read_key, read_value = reader_of(types[0], f"a key of {name}"), reader_of(types[1], f"a value of {name}")

    def read_pair(xdr: bytes, at: int) -> tuple[tuple[Any, Any], int]:
        key, at = read_key(xdr, at)
        value, at = read_value(xdr, at)
        return (key, value), at

    return _list_of(read_pair)


def _tuple_of(readers: Sequence[Reader], name: str) -> Reader:
    def read(xdr: bytes, at: int) -> tuple[tuple[Any, ...], int]:
        count, at = count_at(xdr, at)
        if (count or 0) != len(readers):
            raise DecodeError(f"{name} has {count or 0} items, not {len(readers)}")
        items = []
        for reader in readers:
            item, at = reader(xdr, at)
            items.append(item)
        return tuple(items), at

    return read


def _struct(struct: type[Struct]) -> Reader:
    if struct not in _structs:
        _structs[struct] = lambda xdr, at: _structs[struct](xdr, at)  # for its own fields, if it is recursive
        try:
            _structs[struct] = _new_struct(struct)
        except Exception:
            del _structs[struct]
            raise
    return _structs[struct]


def _new_struct(struct: type[Struct]) -> Reader:
    config, fields, name = struct.__struct_config__, msgspec.structs.fields(struct), struct.__name__

    def make(values: Sequence[object]) -> Struct:
        return struct(**dict(zip(struct.__struct_fields__, values, strict=True)))

    if config.tag is None:
        return then(by_position(fields) if config.array_like else by_name(fields), make)
    read_case = then(reader_of(str, "the case"), _among([config.tag], "the case"))
    readers = [read_case, *(reader_of(field.type, field.name) for field in fields)]
    return then(_tuple_of(readers, name), lambda values: make(values[1:]))


def _list_of(read_item: Reader) -> Reader:
    def read(xdr: bytes, at: int) -> tuple[list[Any], int]:
        count, at = count_at(xdr, at)
        items = []
        for _ in range(count or 0):
            item, at = read_item(xdr, at)
            items.append(item)
        return items, at

    return read


def may_be_none(field: FieldInfo) -> bool:
    return any(option.type is NoneType for option in options_of(field.type))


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
    """Reads a map's body as these fields, and passes over other keys. Rust leaves out a field that is None."""
    fields = [replace(f, default=None) if f.required and may_be_none(f) else f for f in fields]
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
