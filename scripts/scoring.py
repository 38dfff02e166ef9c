"""`risk score`: JSON lines of raw states in, JSON lines of scores out."""

from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from ledgerfold.indexer.markets.states import STATES
from ledgerfold.readmodel.risk.scoring import decode_state, score
from ledgerfold.schema.errors import LedgerfoldError

_LONGEST_LINE = 1_000_000  # bytes; room for some 2,000 reserves
_EXPECTED = 'Expected one JSON object a line, {"adapter": …, "raw": …}, in UTF-8.'


class _Line(msgspec.Struct):
    adapter: str
    raw: msgspec.Raw


def score_lines(file: BinaryIO, methodology: int) -> Iterator[bytes]:
    """Blank lines are skipped. It stops at the first bad one, so that the nth score is always that of the nth state."""
    for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE + 1), b""), 1):
        if len(line) > _LONGEST_LINE:
            raise LedgerfoldError(f"Line {number} is longer than {_LONGEST_LINE:,} bytes. {_EXPECTED}")
        try:
            if text := line.decode("utf-8-sig").strip():
                yield _scored(text, methodology)
        except msgspec.ValidationError as error:
            raise LedgerfoldError(f"Line {number} cannot be scored: {error}.") from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise LedgerfoldError(f"Line {number} cannot be read: {error}. {_EXPECTED}") from None


def _scored(text: str, methodology: int) -> bytes:
    line = msgspec.json.decode(text, type=_Line)
    if line.adapter not in STATES:
        raise msgspec.ValidationError(f"Expected {' or '.join(STATES)}, got {line.adapter[:40]!r} - at `$.adapter`")
    try:
        raw = decode_state(line.adapter, bytes(line.raw))
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        if "matching regex" in cause:
            cause = "Expected an integer of up to 39 digits, written as a string"
        raise msgspec.ValidationError(f"{cause} - at `$.raw{path or '`'}") from None
    result = score(line.adapter, raw, methodology)
    return msgspec.json.encode(
        {"safetyScore": result.safety_score, "factors": result.factors, "operationalState": result.operational_state}
    )
