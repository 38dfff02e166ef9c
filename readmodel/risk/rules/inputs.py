"""A market as every methodology sees it, whatever its protocol."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from ledgerfold.indexer.markets.states import Admin

Level = Literal["unknown", "notOperational", "exitDisabled", "entryDisabled", "borrowingDisabled", "active"]
Origin = Literal["admin", "protocol", "indeterminate"]
OPERATIONS = ("supply", "withdraw", "borrow", "repay", "liquidate")

# Makes a number of (units, decimals, scale): units / (scale * 10^decimals). A double, unless a tie needs it exact.
Unscale = Callable[[int, int, int], float]
_POWERS = [float(10**decimals) for decimals in range(256)]


def as_double(units: int, decimals: int, scale: int) -> float:
    return units / (scale * _POWERS[decimals])


class Reserve(Struct, gc=False):
    asset: str
    supplied: float
    borrowed: float
    cap: float  # the utilization that leaves no headroom
    price: float | None
    priced_at: int
    is_base: bool  # the oracle's own unit, which has no feed to grade
    interval: int  # seconds between the feed's updates
    limit: int  # seconds after which the market refuses its price
    max_move_bps: int  # how far one update may move the price; 0 when nothing bounds it
    is_bypassed: bool  # the feed is overridden, paused or switched off


class Market(Struct, gc=False):
    reserves: list[Reserve]
    floor_usd: float | None  # the market's own least position
    admin: Admin
    oracle_admin: Admin | None
    fetched_at: int
    closed_at: int | None


class FeedNote(Struct):
    """What to say about one reserve's feed."""

    name: str
    limit: int  # the market's own limit on a price's age
    bound: str  # why the deviation bound is or is not in force


class OracleNotes(Struct):
    feeds: list[FeedNote]  # in the order of the reserves
    tightness: str


class Switch(Struct):
    """One on-chain setting that can block operations."""

    source: str
    blocked: tuple[str, ...]
    origin: Origin
    detail: str
    level: Level | None = None  # where it does not follow from `blocked`
    since: int = 1  # the first methodology that looks at it


def short(address: str) -> str:
    return f"{address[:6]}…"
