"""Methodology 2: the same five factors and weights, under rules by which bad news never raises a score."""

from collections import Counter
from collections.abc import Callable
from operator import mul

from ledgerfold.indexer.markets.states import Account, Admin
from ledgerfold.readmodel.risk.rules.formulas import (
    CONTRACT_BASELINE,
    LEAST_SHARE,
    LEAST_USD,
    MOST_PENALTY,
    PRICE_CEILING,
    WEIGHTS,
    Grades,
    account_grade,
    declared_window,
    half_up,
    headroom,
    herfindahl,
    liquidity,
    lowest,
    usable_price,
    usd_values,
)
from ledgerfold.readmodel.risk.rules.inputs import Market, Reserve

UNVERIFIED = account_grade(False, MOST_PENALTY)  # no admin that was read can score lower
_PERCENTS = [round(weight * 100) for weight in WEIGHTS.values()]
_NEAR_TIE = 1e-9  # far wider than the error that doubles gather here


def grade(market: Market, exactly: Callable[[], Market]) -> Grades:
    """`exactly` gives the same market in fractions. It is called only when a double is too near a tie to round."""
    positions = _material(market)
    kept = [market.reserves[position] for position in positions]
    balances = _balances(kept)
    if any(abs(value % 1 - 0.5) < _NEAR_TIE for value in balances):
        exact = exactly().reserves
        balances = _balances([exact[position] for position in positions])
    # A base asset has no feed, but the market is as blind without its price as without any other.
    graded = [reserve for reserve in kept if not reserve.is_base or usable_price(reserve) is None]
    at = now(market)
    values = (
        half_up(balances[0]),
        half_up(min([min(freshness(reserve, at), bound(reserve)) for reserve in graded], default=0)),
        _admins(market),
        half_up(balances[1]),
        half_up(balances[2]),
    )
    return Grades((sum(map(mul, _PERCENTS, values)) + 50) // 100, values, kept, graded)


def _material(market: Market) -> list[int]:
    """The positions of the reserves that are not dust.

    Losing a price can only lengthen this list, or empty it: an unpriced reserve is sized at the ceiling, and the
    threshold follows the largest priced one. It does not follow the total, which dust itself would move.
    """
    sizes = []
    largest: float = 0
    for reserve in market.reserves:
        amount = reserve.supplied if reserve.supplied > reserve.borrowed else reserve.borrowed
        price = usable_price(reserve)
        size = amount * (price if price and price < PRICE_CEILING else PRICE_CEILING)
        sizes.append((size, amount * PRICE_CEILING))
        if price and size > largest:
            largest = size
    if largest < LEAST_USD:
        return []
    share = LEAST_SHARE * largest
    least = max(LEAST_USD, min(share, market.floor_usd or share))
    return [position for position, (size, at_most) in enumerate(sizes) if size >= least and at_most >= share]


def _balances(kept: list[Reserve]) -> tuple[float, float, float]:
    """Collateral, liquidity and utilization, unrounded."""
    funded = usd_values(kept) if all(map(usable_price, kept)) else []
    return (1 - herfindahl(funded)) * 100 if funded else 0, lowest(liquidity, kept), lowest(headroom, kept)


def now(market: Market) -> int:
    """The later clock, so that a slow one makes no price look fresh, nor a new one look as if from the future."""
    return max(market.fetched_at, market.closed_at or 0)


def window(reserve: Reserve) -> tuple[int, int]:
    fresh, dead = declared_window(reserve)
    return min(fresh, dead // 2), dead


def freshness(reserve: Reserve, at: int) -> float:
    fresh, dead = window(reserve)
    age = at - reserve.priced_at
    if not 0 <= age < dead or usable_price(reserve) is None:
        return 0
    return 100 if age <= fresh else 100 * (dead - age) / (dead - fresh)  # one division, so a tie is exact


def bound(reserve: Reserve) -> float:
    """The percentage of a price that survives the largest move allowed."""
    if reserve.is_bypassed or not 0 < reserve.max_move_bps < 10_000:
        return 0
    return (10_000 - reserve.max_move_bps) / 100


def is_multisig(account: Account) -> bool:
    if account.signers is None or account.medium_threshold is None:
        return False
    # A key that meets the high threshold can lower the medium one.
    needed = min(account.medium_threshold, account.high_threshold)
    # A signed-payload signer (P…) spells out its key as an account (G…) does, so one key can be several signers.
    weights = Counter[str]()
    for signer in account.signers:
        weights[signer.key[1:52]] += signer.weight
    return len(+weights) > 1 and max(weights.values()) < needed


def controlling(admin: Admin) -> Admin:
    """The end of a chain of contracts that each name an admin."""
    while admin.is_contract and admin.controller is not None:
        admin = admin.controller
    return admin


def _admins(market: Market) -> int:
    """The weaker counts twice, which keeps a single key below every multisig. The other still tells markets apart."""
    weaker, stronger = sorted((admin_grade(market.admin), admin_grade(market.oracle_admin)))
    return (2 * weaker + stronger + 1) // 3


def admin_grade(admin: Admin | None) -> int:
    if admin is None:
        return UNVERIFIED
    holder = controlling(admin)
    if holder.is_contract or (account := holder.account) is None:
        return UNVERIFIED
    value = account_grade(is_multisig(account), max(0, MOST_PENALTY - (account.idle_days or 0)))
    return min(value, CONTRACT_BASELINE) if admin.is_contract else value  # its code may obey others too
