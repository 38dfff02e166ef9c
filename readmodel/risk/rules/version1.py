"""Methodology 1, as Stenion published it. The order of operations is part of the rules: do not simplify it."""

from ledgerfold.indexer.markets.states import Account, Admin
from ledgerfold.readmodel.risk.rules.formulas import (
    CONTRACT_BASELINE,
    LEAST_SHARE,
    WEIGHTS,
    Grades,
    account_grade,
    add,
    clamp,
    declared_window,
    half_up,
    headroom,
    herfindahl,
    liquidity,
    lowest,
    usd_values,
)
from ledgerfold.readmodel.risk.rules.inputs import Market, Reserve

_TOTAL_WEIGHT = add(WEIGHTS.values())


def grade(market: Market) -> Grades:
    funded = usd_values(market.reserves)
    kept = _large_enough(market, add(funded))
    graded = [reserve for reserve in market.reserves if not reserve.is_base]
    at = now(market)
    values = (
        half_up(clamp((1 - herfindahl(funded)) / (1 - 1 / len(funded)) * 100)) if len(funded) > 1 else 0,
        half_up(min([min(freshness(reserve, at), bound(reserve)) for reserve in graded], default=0)),
        admin_grade(market.admin),
        half_up(lowest(liquidity, kept)),
        half_up(lowest(headroom, [reserve for reserve in kept if reserve.cap > 0])),
    )
    weighted = add(map(float.__mul__, WEIGHTS.values(), values))
    return Grades(half_up(weighted / _TOTAL_WEIGHT), values, kept, graded)


def _large_enough(market: Market, total: float) -> list[Reserve]:
    floor = market.floor_usd
    return [
        reserve
        for reserve in market.reserves
        if reserve.supplied > 0
        and (
            total == 0
            or reserve.price is None
            or (usd := reserve.supplied * reserve.price) / total >= LEAST_SHARE
            or (floor is not None and usd >= floor)
        )
    ]


def now(market: Market) -> int:
    return market.fetched_at


def window(reserve: Reserve) -> tuple[int, int]:
    fresh, dead = declared_window(reserve)
    return fresh, dead if dead > fresh else 2 * fresh


def freshness(reserve: Reserve, at: int) -> float:
    fresh, dead = window(reserve)
    age = at - reserve.priced_at
    if reserve.price is None or age >= dead:
        return 0
    return 100 if age <= fresh else (age - dead) / (fresh - dead) * 100


def bound(reserve: Reserve) -> float:
    return 100 if reserve.max_move_bps > 0 else 0


def is_multisig(account: Account) -> bool:
    return account.signer_count > 1 and account.high_threshold > 1


def admin_grade(admin: Admin) -> int:
    if admin.is_contract or admin.account is None:
        return CONTRACT_BASELINE
    return account_grade(is_multisig(admin.account), 3 * admin.account.recent_ops)
