"""What a market lets its users do. It is published beside the score, and is never part of it."""

from datetime import UTC, datetime
from typing import get_args

from msgspec import Struct

from ledgerfold.readmodel.risk.rules.inputs import Level, Origin, Switch

_MOST_RESTRICTIVE_FIRST = get_args(Level)


class OperationalState(Struct, rename="camel"):
    level: Level
    source: str
    blocked: list[str]
    origin: Origin
    detail: str
    as_of: str


def operational_state(switches: list[Switch], methodology: int, fetched_at: int) -> OperationalState:
    """The most restrictive switch; the earliest wins a tie."""
    known = (switch for switch in switches if switch.since <= methodology)
    worst = min(known, key=lambda switch: _MOST_RESTRICTIVE_FIRST.index(_level(switch)))
    as_of = f"{datetime.fromtimestamp(fetched_at, UTC):%Y-%m-%dT%H:%M:%S}.000Z"
    return OperationalState(_level(worst), worst.source, list(worst.blocked), worst.origin, worst.detail, as_of)


def _level(switch: Switch) -> Level:
    if switch.level:
        return switch.level
    if "withdraw" in switch.blocked:
        return "exitDisabled"
    if "supply" in switch.blocked:
        return "entryDisabled"
    return "borrowingDisabled" if "borrow" in switch.blocked else "active"
