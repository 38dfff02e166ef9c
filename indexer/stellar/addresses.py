"""Between an `SCAddress` in XDR and its strkey text.

stellar-sdk does this too, but it takes most of a second to import and this is on every event's path.
"""

import base64
import binascii
from typing import NamedTuple


class _Kind(NamedTuple):
    letter: str
    head: bytes  # the XDR in front of the key
    strkey_head: bytes = b""  # what the strkey has there, after its version byte
    muxed: bool = False  # an 8-byte id comes before the key in XDR, and after it in the strkey


_KINDS = (
    _Kind("G", b"\0\0\0\0\0\0\0\0"),  # account
    _Kind("C", b"\0\0\0\1"),  # contract
    _Kind("M", b"\0\0\0\2", muxed=True),  # muxed account
    _Kind("B", b"\0\0\0\3\0\0\0\0", strkey_head=b"\0"),  # claimable balance
    _Kind("L", b"\0\0\0\4"),  # liquidity pool
    _Kind("W", b"\0\0\0\5", muxed=True),  # muxed contract
)

SIZES = {number: len(kind.head) + 32 + 8 * kind.muxed for number, kind in enumerate(_KINDS)}


def to_strkey(xdr: bytes) -> str:
    kind = _KINDS[xdr[3]]
    if len(xdr) != SIZES[xdr[3]] or not xdr.startswith(kind.head):
        raise ValueError("malformed address")
    version = (ord(kind.letter) - ord("A")) << 3
    payload = bytes([version]) + kind.strkey_head + xdr[-32:] + xdr[len(kind.head) : -32]
    return base64.b32encode(payload + binascii.crc_hqx(payload, 0).to_bytes(2, "little")).decode().rstrip("=")


def from_strkey(text: str) -> bytes:
    """Raises ValueError unless the text is exactly the strkey of an address."""
    for kind in _KINDS:
        if text.startswith(kind.letter):
            body = base64.b32decode(text + "=" * (-len(text) % 8))[1 + len(kind.strkey_head) : -2]
            xdr = kind.head + body[32:] + body[:32]
            if to_strkey(xdr) == text:  # which checks the version byte and the checksum as well
                return xdr
    raise ValueError("not a Stellar address")


def is_address(text: str) -> bool:
    try:
        from_strkey(text)
    except ValueError:
        return False
    return True


def is_contract(text: str) -> bool:
    return text.startswith("C") and is_address(text)
