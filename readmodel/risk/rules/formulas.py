"""What both methodologies compute alike. Constants are integers, so that exact inputs give exact results."""

from collections.abc import Callable, Iterable
from math import floor

from msgspec import Struct

from ledgerfold.readmodel.risk.rules.inputs import Market, Reserve

WEIGHTS = {
    "collateralSafety": 0.2,
    "oracleSafety": 0.25,
    "adminKeySafety": 0.2,
    "liquiditySafety": 0.15,
    "utilizationSafety": 0.2,
}
AGE_CEILING = 3600
LEAST_SHARE = 0.005
LEAST_USD = 5
PRICE_CEILING = 1_000_000  # the most that a token is taken to be worth, in judging whether an amount is too small
CONTRACT_BASELINE = 60
MOST_PENALTY = 30  # for an admin's activity

Values = tuple[int, int, int, int, int]  # in the order of WEIGHTS


class Grades(Struct, gc=False):
    """A methodology's numbers, and the reserves that they rest on."""

    safety_score: int
    values: Values
    kept: list[Reserve]  # large enough to count for liquidity and utilization
    graded: list[Reserve]  # whose feeds count


def half_up(value: float) -> int:
    whole = floor(value)
    return whole + 1 if value - whole >= 0.5 else whole


def clamp(value: float) -> float:
    return 0 if value < 0 else 100 if value > 100 else value


def lowest(formula: Callable[[Reserve], float], reserves: list[Reserve]) -> float:
    return min(map(formula, reserves)) if reserves else 0


def add(values: Iterable[float]) -> float:
    """Left to right. From Python 3.12 on `sum` compensates, which would move some ties."""
    total: float = 0
    for value in values:
        total += value
    return total


def usd_values(reserves: list[Reserve]) -> list[float]:
    return [usd for each in reserves if each.price is not None and (usd := each.supplied * each.price) > 0]


def herfindahl(values: list[float]) -> float:
    total = add(values)
    index: float = 0
    for value in values:
        share = value / total
        index += share * share
    return index


def liquidity(reserve: Reserve) -> float:
    if reserve.supplied <= 0:
        return 0
    return clamp((reserve.supplied - reserve.borrowed) / reserve.supplied * 100)


def headroom(reserve: Reserve) -> float:
    if reserve.supplied <= 0 or reserve.cap <= 0:
        return 0
    return clamp((reserve.cap - reserve.borrowed / reserve.supplied) / reserve.cap * 100)


def declared_window(reserve: Reserve) -> tuple[int, int]:
    """The ages up to which a price is fresh, and from which it is dead. Each methodology settles an overlap."""
    interval, limit = reserve.interval, reserve.limit
    return interval if interval > 0 else 0, limit if 0 < limit < AGE_CEILING else AGE_CEILING


def account_grade(is_multisig: bool, penalty: int) -> int:
    return (90 if is_multisig else 40) - min(MOST_PENALTY, penalty)


def usable_price(reserve: Reserve) -> float | None:
    return reserve.price if reserve.price is not None and reserve.price > 0 else None


def is_scorable(market: Market) -> bool:
    """False for an emptied market. One that may only look small, because prices are missing, is still scored."""
    most: float = 0
    for reserve in market.reserves:
        if reserve.supplied > 0:
            most += reserve.supplied * (usable_price(reserve) or PRICE_CEILING)
    return most >= (market.floor_usd or LEAST_USD)
