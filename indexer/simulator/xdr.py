"""Builders of `ScVal` XDR, for the topics and values of simulated events."""

from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256

from stellar_sdk import Address, StrKey, xdr


def _word(number: int) -> bytes:
    return number.to_bytes(4)


def _opaque(data: bytes) -> bytes:
    return _word(len(data)) + data + bytes(-len(data) % 4)


def boolean(value: bool) -> bytes:
    return _word(xdr.SCValType.SCV_BOOL) + _word(value)


def void() -> bytes:
    return _word(xdr.SCValType.SCV_VOID)


def u32(number: int) -> bytes:
    return _word(xdr.SCValType.SCV_U32) + _word(number)


def u64(number: int) -> bytes:
    return _word(xdr.SCValType.SCV_U64) + number.to_bytes(8)


_I128 = _word(xdr.SCValType.SCV_I128)


def i128(number: int) -> bytes:
    return _I128 + number.to_bytes(16, signed=True)


def u128(number: int) -> bytes:
    return _word(xdr.SCValType.SCV_U128) + number.to_bytes(16)


def binary(data: bytes) -> bytes:
    return _word(xdr.SCValType.SCV_BYTES) + _opaque(data)


def string(text: str | bytes) -> bytes:
    """A String, which on chain may hold any bytes."""
    return _word(xdr.SCValType.SCV_STRING) + _opaque(text.encode() if isinstance(text, str) else text)


def symbol(name: str) -> bytes:
    return _word(xdr.SCValType.SCV_SYMBOL) + _opaque(name.encode())


def vec(*items: bytes) -> bytes:
    return _word(xdr.SCValType.SCV_VEC) + _word(True) + _word(len(items)) + b"".join(items)


def struct(fields: Mapping[str, bytes] | None = None, /, **named: bytes) -> bytes:
    """A Symbol-keyed map, sorted by key as the host requires."""
    return mapping({symbol(name): value for name, value in sorted({**(fields or {}), **named}.items())})


def mapping(entries: Mapping[bytes, bytes]) -> bytes:
    """A map, in the order given."""
    body = b"".join(key + value for key, value in entries.items())
    return _word(xdr.SCValType.SCV_MAP) + _word(True) + _word(len(entries)) + body


@lru_cache(maxsize=2**16)
def address(strkey: str) -> bytes:
    return Address(strkey).to_xdr_sc_val().to_xdr_bytes()


@lru_cache(maxsize=2**16)
def account(number: int) -> str:
    """The same random-looking `G…` strkey for the same number."""
    return StrKey.encode_ed25519_public_key(_account_key(number))


def account_address(number: int) -> bytes:
    """`address(account(number))`, without the slow round trip through a strkey."""
    return _word(xdr.SCValType.SCV_ADDRESS) + bytes(8) + _account_key(number)


def _account_key(number: int) -> bytes:
    return sha256(b"account %d" % number).digest()


@lru_cache(maxsize=2**16)
def contract(number: int) -> str:
    """The same random-looking `C…` strkey for the same number."""
    return StrKey.encode_contract(sha256(b"contract %d" % number).digest())
