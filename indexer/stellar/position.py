"""An event's place on the chain.

A position is written as the RPC's event id, `<TOID>-<index>`. Both parts are zero-padded, so
positions compare as plain strings, and bytewise in their packed form.
"""

import re
import struct
from typing import TypeAlias

Position: TypeAlias = str

PATTERN = r"^[0-9]{19}-[0-9]{10}$"
LAST_TRANSACTION = 2**20 - 1
LAST_OPERATION = 2**12 - 1
LAST_INDEX = 2**32 - 1
LAST_LEDGER = 2**31 - 1

_TEXT = "%019d-%010d"
_PACKED = struct.Struct(">qI")


def position_at(ledger: int, transaction: int = 0, operation: int = 0, index: int = 0) -> Position:
    return _TEXT % (ledger << 32 | transaction << 12 | operation, index)


def end_of(ledger: int) -> Position:
    """The RPC's end marker: after every event of this ledger, and before any of the next."""
    return position_at(ledger, LAST_TRANSACTION, LAST_OPERATION, LAST_INDEX)


ORIGIN = position_at(0)
END = end_of(LAST_LEDGER)


def is_position(text: str) -> bool:
    return bool(re.fullmatch(PATTERN, text)) and text <= END and int(text[20:]) <= LAST_INDEX


def parts_of(position: Position) -> tuple[int, int, int, int]:
    """The ledger, transaction, operation and index."""
    toid = int(position[:19])
    return toid >> 32, toid >> 12 & LAST_TRANSACTION, toid & LAST_OPERATION, int(position[20:])


def ledger_of(position: Position) -> int:
    return int(position[:19]) >> 32


def last_whole_ledger(position: Position) -> int:
    """The last ledger that lies wholly at or before this position."""
    ledger = ledger_of(position)
    return ledger if position == end_of(ledger) else ledger - 1


def just_before(position: Position) -> Position:
    return _TEXT % divmod(int.from_bytes(pack(position)) - 1, 2**32)


def pack(position: Position) -> bytes:
    return _PACKED.pack(int(position[:19]), int(position[20:]))


def unpack(packed: bytes) -> Position:
    return _TEXT % _PACKED.unpack(packed)
