"""Reads an `ScVal` from XDR, as a Python value or as one that is ready for JSON.

This is the one piece of XDR that stellar-sdk does not read for us: it is some forty times too slow for
the path that every event takes. Property tests hold the two equal.
"""

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import msgspec

from ledgerfold.indexer.memo import Memo
from ledgerfold.indexer.stellar import addresses

MAX_DEPTH = 100  # the host's own limit

# Takes the XDR and an offset, and returns a value and the offset after it.
Reader: TypeAlias = Callable[[bytes, int], tuple[Any, int]]


class DecodeError(ValueError):
    """The bytes are not a value, or not the value that was expected."""


class Kind(IntEnum):
    BOOL = 0
    VOID = 1
    ERROR = 2
    U32 = 3
    I32 = 4
    U64 = 5
    I64 = 6
    TIMEPOINT = 7
    DURATION = 8
    U128 = 9
    I128 = 10
    U256 = 11
    I256 = 12
    BYTES = 13
    STRING = 14
    SYMBOL = 15
    VEC = 16
    MAP = 17
    ADDRESS = 18
    CONTRACT_INSTANCE = 19
    INSTANCE_KEY = 20
    NONCE_KEY = 21
    EXECUTABLE_TAG = 22


# An enum member is slow to look up, and these are compared for every value.
_VEC, _MAP, _ADDRESS, _INSTANCE = int(Kind.VEC), int(Kind.MAP), int(Kind.ADDRESS), int(Kind.CONTRACT_INSTANCE)

_ADDRESS_KIND = _ADDRESS.to_bytes(4)  # XDR without these bytes holds no address
_PRESENT = (1).to_bytes(4)

_ERROR_TYPES = ("contract", "wasm_vm", "context", "storage", "object", "crypto", "events", "budget", "value", "auth")

word_at = struct.Struct(">I").unpack_from
_two_words_at = struct.Struct(">II").unpack_from
_strkeys = Memo(addresses.to_strkey)


def escape(raw: bytes) -> str:
    r"""Any bytes as text that Postgres accepts. NUL and each invalid byte become `\xNN`, and a backslash doubles."""
    return raw.replace(b"\\", b"\\\\").replace(b"\0", b"\\x00").decode(errors="backslashreplace")


def unescape(text: str) -> str:
    """What `escape` was given, as text for display: U+FFFD stands for whatever was not UTF-8."""
    raw = re.sub(rb"\\(?:x([0-9a-f]{2})|\\)", lambda m: bytes([int(m[1], 16)]) if m[1] else b"\\", text.encode())
    return raw.decode(errors="replace")


def _integer(size: int, *, signed: bool) -> Reader:
    from_bytes = int.from_bytes
    return lambda xdr, at: (from_bytes(xdr[at : at + size], "big", signed=signed), at + size)


def _flag(xdr: bytes, at: int) -> tuple[bool, int]:
    (flag,) = word_at(xdr, at)
    if flag > 1:
        raise DecodeError(f"{flag} is not a boolean")
    return flag == 1, at + 4


def _bytes(xdr: bytes, at: int) -> tuple[bytes, int]:
    (size,) = word_at(xdr, at)
    at += 4
    return xdr[at : at + size], at + size + -size % 4


def _text(xdr: bytes, at: int) -> tuple[str, int]:
    raw, at = _bytes(xdr, at)
    return escape(raw), at


def _address(xdr: bytes, at: int) -> tuple[str, int]:
    end = at + addresses.SIZES[xdr[at + 3]]
    return _strkeys[xdr[at:end]], end


def _error(xdr: bytes, at: int) -> tuple[dict[str, Any], int]:
    source, code = _two_words_at(xdr, at)
    return {"error": _ERROR_TYPES[source], "code": code}, at + 8


def _executable(xdr: bytes, at: int) -> tuple[dict[str, str], int]:
    match word_at(xdr, at):
        case (0,):
            return {"type": "wasm", "hash": xdr[at + 4 : at + 36].hex()}, at + 36
        case (1,):
            return {"type": "stellar_asset"}, at + 4
        case (2,):
            owner, at = _address(xdr, at + 4)
            tag, at = _text(xdr, at)
            return {"type": "external", "owner": owner, "tag": tag}, at
    raise DecodeError("unknown kind of executable")


def then(read: Reader, finish: Callable[[Any], object]) -> Reader:
    def reader(xdr: bytes, at: int) -> tuple[object, int]:
        value, at = read(xdr, at)
        return finish(value), at

    return reader


_WIDE_INTEGERS: dict[int, Reader] = {
    Kind.U64: _integer(8, signed=False),
    Kind.I64: _integer(8, signed=True),
    Kind.TIMEPOINT: _integer(8, signed=False),
    Kind.DURATION: _integer(8, signed=False),
    Kind.U128: _integer(16, signed=False),
    Kind.I128: _integer(16, signed=True),
    Kind.U256: _integer(32, signed=False),
    Kind.I256: _integer(32, signed=True),
}

# Each reads what follows the kind.
SCALARS: dict[int, Reader] = _WIDE_INTEGERS | {
    Kind.BOOL: _flag,
    Kind.VOID: lambda xdr, at: (None, at),
    Kind.ERROR: _error,
    Kind.U32: _integer(4, signed=False),
    Kind.I32: _integer(4, signed=True),
    Kind.BYTES: _bytes,
    Kind.STRING: _text,
    Kind.SYMBOL: _text,
    Kind.ADDRESS: _address,
    Kind.INSTANCE_KEY: lambda xdr, at: ({"ledgerKey": "contract_instance"}, at),
    Kind.NONCE_KEY: then(_WIDE_INTEGERS[Kind.I64], lambda nonce: {"ledgerKey": "nonce", "nonce": str(nonce)}),
    Kind.EXECUTABLE_TAG: _text,
}


def count_at(xdr: bytes, at: int) -> tuple[int | None, int]:
    """The length of a vec or map. Its body is optional in XDR, though the host never leaves it out."""
    if xdr[at : at + 4] == _PRESENT:
        return word_at(xdr, at + 4)[0], at + 8
    return None, _flag(xdr, at)[1]


def _python_map(pairs: list[tuple[Any, Any]]) -> object:
    with suppress(TypeError):  # a key that is a vec or a map
        if len(mapping := dict(pairs)) == len(pairs):
            return mapping
    return pairs


def _json_map(pairs: list[tuple[Any, Any]]) -> object:
    mapping = {key: value for key, value in pairs if type(key) is str}
    return mapping if len(mapping) == len(pairs) else [{"key": key, "value": value} for key, value in pairs]


def _javascript_map(pairs: list[tuple[Any, Any]]) -> object:
    return {key if type(key) is str else msgspec.json.encode(key).decode(): value for key, value in pairs}


class _Form(NamedTuple):
    """What values turn into."""

    scalars: dict[int, Reader]
    make_map: Callable[[list[tuple[Any, Any]]], object]

    def read(self, xdr: bytes, at: int, depth: int = 0) -> tuple[Any, int]:
        (kind,) = word_at(xdr, at)
        if scalar := self.scalars.get(kind):
            return scalar(xdr, at + 4)
        if kind in (_VEC, _MAP):
            return self._collection(kind, xdr, at + 4, depth)
        if kind == _INSTANCE:
            executable, at = _executable(xdr, at + 4)
            storage, at = self._collection(_MAP, xdr, at, depth)
            return {"executable": executable, "storage": storage}, at
        raise DecodeError(f"unknown kind of value {kind}")

    def _collection(self, kind: int, xdr: bytes, at: int, depth: int) -> tuple[Any, int]:
        if depth >= MAX_DEPTH:
            raise DecodeError(f"nested more than {MAX_DEPTH} deep")
        count, at = count_at(xdr, at)
        if count is None:
            return None, at
        items = []
        for _ in range(count if kind == _VEC else 2 * count):  # a false count soon runs out of bytes
            item, at = self.read(xdr, at, depth + 1)
            items.append(item)
        return (items if kind == _VEC else self.make_map(list(zip(items[::2], items[1::2], strict=True)))), at


read_python: Reader = _Form(SCALARS, _python_map).read
_JSON_SCALARS = SCALARS | {kind: then(read, str) for kind, read in _WIDE_INTEGERS.items()}
_read_json: Reader = _Form(_JSON_SCALARS | {Kind.BYTES: then(_bytes, bytes.hex)}, _json_map).read
_read_javascript: Reader = _Form(
    _JSON_SCALARS
    | dict.fromkeys((Kind.STRING, Kind.SYMBOL), then(_bytes, lambda raw: raw.decode(errors="replace")))
    | {Kind.BYTES: then(_bytes, lambda raw: {str(index): byte for index, byte in enumerate(raw)})},
    _javascript_map,
).read

_MALFORMED = (struct.error, LookupError, ValueError)


def read_whole(read: Reader, xdr: bytes) -> Any:
    """Runs a reader over exactly these bytes. Readers slice without looking, so an overrun shows here."""
    try:
        value, end = read(xdr, 0)
    except DecodeError:
        raise
    except _MALFORMED as error:
        raise DecodeError("the value is cut short or malformed") from error
    if end != len(xdr):
        raise DecodeError("the value is cut short" if end > len(xdr) else "bytes follow the value")
    return value


def to_python(xdr: bytes) -> Any:
    return read_whole(read_python, xdr)


def to_json(xdr: bytes) -> Any:
    return read_whole(_read_json, xdr)


def to_javascript(xdr: bytes) -> Any:
    """The JSON of ourdao-backend. It loses what `to_json` keeps: bytes that are not UTF-8, and the types of keys."""
    return read_whole(_read_javascript, xdr)


def symbol_of(topic: bytes) -> str | None:
    """The text of a Symbol, or of a String of up to 32 bytes. Never fails."""
    with suppress(*_MALFORMED):
        kind, size = _two_words_at(topic, 0)
        if kind in (Kind.SYMBOL, Kind.STRING) and size <= 32:
            return str(to_python(topic))
    return None


def addresses_in(xdr: bytes) -> list[bytes]:
    """The XDR of each address at any depth, up to where the bytes stop making sense. Never fails.

    A collection's items simply follow its header, so one flat pass meets every value.
    """
    found: list[bytes] = []
    at, last = 0, xdr.rfind(_ADDRESS_KIND)
    try:
        while at <= last:
            (kind,) = word_at(xdr, at)
            at += 4
            if kind == _ADDRESS:
                start, at = at, at + addresses.SIZES[xdr[at + 3]]
                found.append(xdr[start:at])
            elif kind in (_VEC, _MAP):
                at = count_at(xdr, at)[1]
            elif kind == _INSTANCE:
                at = count_at(xdr, _executable(xdr, at)[1])[1]
            else:
                at = SCALARS[kind](xdr, at)[1]
    except _MALFORMED:
        pass
    return found
