"""The published factors: each number with the words that explain it. Nothing here moves a score."""

import re
from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from ledgerfold.indexer.markets.states import Admin
from ledgerfold.readmodel.risk.rules import version1, version2
from ledgerfold.readmodel.risk.rules.formulas import (
    WEIGHTS,
    Grades,
    add,
    half_up,
    headroom,
    herfindahl,
    liquidity,
    usable_price,
    usd_values,
)
from ledgerfold.readmodel.risk.rules.inputs import Market, OracleNotes, Reserve, short

_ADDRESS = re.compile(r"[CG][A-Z2-7]{55}")


class Component(Struct):
    id: str
    label: str
    value: int | None  # None for a disclosure, which is shown and not graded
    detail: str


class Factor(Struct, omit_defaults=True):
    value: int
    weight: float
    detail: str
    components: list[Component] = []


class _FeedRules(Protocol):
    def now(self, market: Market) -> int: ...
    def window(self, reserve: Reserve) -> tuple[int, int]: ...
    def freshness(self, reserve: Reserve, at: int) -> float: ...
    def bound(self, reserve: Reserve) -> float: ...


def factors(market: Market, notes: OracleNotes, grades: Grades, methodology: int) -> dict[str, Factor]:
    words = _Words(market, notes, grades, methodology)
    explained = (words.collateral(), words.oracle(), words.admin(), words.liquidity(), words.utilization())
    return {
        name: Factor(value, weight, _shortened(detail), components)
        for (name, weight), value, (detail, components) in zip(WEIGHTS.items(), grades.values, explained, strict=True)
    }


def _shortened(text: str) -> str:
    return _ADDRESS.sub(lambda match: short(match[0]), text)


def _component(id: str, label: str, value: int | None, detail: str) -> Component:
    return Component(id, label, value, _shortened(detail))


class _Words:
    def __init__(self, market: Market, notes: OracleNotes, grades: Grades, methodology: int) -> None:
        self.market, self.notes, self.grades = market, notes, grades
        self.is_first = methodology == 1
        self.rules: _FeedRules = version1 if self.is_first else version2
        self.at = self.rules.now(market)
        self.feeds = {id(reserve): feed for reserve, feed in zip(market.reserves, notes.feeds, strict=True)}

    def collateral(self) -> tuple[str, list[Component]]:
        reserves = self.market.reserves if self.is_first else self.grades.kept
        if not self.is_first and (unpriced := [each.asset for each in reserves if not usable_price(each)]):
            return f"Concentration cannot be assessed: no usable price for {', '.join(unpriced)}.", []
        funded = usd_values(reserves)
        if not funded:
            return "Concentration cannot be assessed: no reserve holds priced value that counts (n = 0).", []
        largest = max(funded) / add(funded)
        return (
            f"The largest reserve holds {largest:.1%} of the value (n = {len(funded)}, HHI {herfindahl(funded):.3f}).",
            [],
        )

    def oracle(self) -> tuple[str, list[Component]]:
        if not self.grades.graded:
            return "The oracle cannot be assessed: no reserve has a feed to grade.", []
        fresh, freshness = self._worst_feeds(lambda reserve: self.rules.freshness(reserve, self.at), self._age)
        bound, bounding = self._worst_feeds(self.rules.bound, self._bound)
        return bounding if bound == 0 or bound < fresh else freshness, [
            _component("priceFreshness", "Price freshness", half_up(fresh), freshness),
            _component("deviationBound", "Deviation bound", half_up(bound), bounding),
            _component("priceAges", "Price ages", None, self._ages()),
            _component("deviationTightness", "Deviation tightness", None, self.notes.tightness),
        ]

    def _worst_feeds(
        self, formula: Callable[[Reserve], float], describe: Callable[[Reserve], str]
    ) -> tuple[float, str]:
        graded = self.grades.graded
        value, tied = _worst(formula, graded)
        names: dict[str, list[str]] = {}
        for reserve in sorted(tied, key=_oldest_first):
            names.setdefault(describe(reserve), []).append(self.feeds[id(reserve)].name)
        described = "; ".join(f"{', '.join(feeds)}: {description}" for description, feeds in names.items())
        return value, f"{_tie(tied, graded)}{described}."

    def _age(self, reserve: Reserve) -> str:
        fresh, dead = self.rules.window(reserve)
        return f"{self._price_state(reserve)} (fresh up to {fresh} s, dead from {dead} s)"

    def _is_unpriced(self, reserve: Reserve) -> bool:
        return (reserve.price if self.is_first else usable_price(reserve)) is None

    def _price_state(self, reserve: Reserve) -> str:
        age = self.at - reserve.priced_at
        if self._is_unpriced(reserve):
            return "no price" if reserve.price is None else "no price above zero"
        return f"dated {-age} s ahead" if age < 0 and not self.is_first else f"{max(0, age)} s old"

    def _bound(self, reserve: Reserve) -> str:
        if reserve.is_bypassed and not self.is_first:
            return "the feed is overridden, paused or switched off, so no bound is in force"
        return self.feeds[id(reserve)].bound

    def _ages(self) -> str:
        reserves = [each for each in self.market.reserves if not each.is_base or self._is_graded(each)]
        reserves.sort(key=lambda each: (not self._is_unpriced(each), each.priced_at))
        ages = ", ".join(f"{self.feeds[id(each)].name} {self._price_state(each)}" for each in reserves)
        late = sum(
            self._is_unpriced(each) or self.at - each.priced_at > self.feeds[id(each)].limit for each in reserves
        )
        limit = self.feeds[id(reserves[0])].limit
        dust = len(reserves) - len(self.grades.graded)
        return f"{ages}. Unpriced or older than the market's own limit of {limit} s: {late} of {len(reserves)}." + (
            f" Too small to be graded: {dust}." if dust else ""
        )

    def _is_graded(self, reserve: Reserve) -> bool:
        return any(reserve is each for each in self.grades.graded)

    def admin(self) -> tuple[str, list[Component]]:
        if self.is_first:
            return _admin_by_count(self.market.admin), []
        components = [
            _component(id, label, version2.admin_grade(admin), f"{label}: {_admin_by_weight(admin)}")
            for id, label, admin in (
                ("marketAdmin", "Market admin", self.market.admin),
                ("oracleAdmin", "Oracle admin", self.market.oracle_admin),
            )
        ]
        return f"{' '.join(each.detail for each in components)} The weaker of the two counts twice.", components

    def liquidity(self) -> tuple[str, list[Component]]:
        def describe(reserve: Reserve) -> str:
            return f"{_balance(reserve)}, leaving {liquidity(reserve):.1f}% to withdraw"

        return self._binding(liquidity, self.grades.kept, describe), self._excluded(liquidity)

    def utilization(self) -> tuple[str, list[Component]]:
        def describe(reserve: Reserve) -> str:
            used = f"{reserve.borrowed / reserve.supplied:.1%}" if reserve.supplied > 0 else "all"
            cap = f"a cap of {reserve.cap:.1%}" if reserve.cap > 0 else "no cap configured"
            return f"{_balance(reserve)} ({used}), against {cap}"

        counted = [reserve for reserve in self.grades.kept if reserve.cap > 0 or not self.is_first]
        return self._binding(headroom, counted, describe), self._excluded(headroom)

    def _binding(
        self, formula: Callable[[Reserve], float], reserves: list[Reserve], describe: Callable[[Reserve], str]
    ) -> str:
        if reserves:
            _, tied = _worst(formula, reserves)
            return f"{_tie(tied, reserves)}{'; '.join(map(describe, tied))}."
        if self.grades.kept:
            return "Cannot be assessed: no cap is configured on any reserve that counts."
        if any(reserve.supplied > 0 for reserve in self.market.reserves):
            return f"Cannot be assessed: every reserve is too small{'' if self.is_first else ' or has no price'}."
        return "Cannot be assessed: nothing is supplied."

    def _excluded(self, formula: Callable[[Reserve], float]) -> list[Component]:
        kept = set(map(id, self.grades.kept))
        total = add(usd_values(self.market.reserves))
        lines = []
        for reserve in self.market.reserves:
            if reserve.supplied > 0 and id(reserve) not in kept:
                usd = reserve.supplied * (reserve.price or 0)
                size = (
                    "no price"
                    if reserve.price is None
                    else f"${usd:,.2f}, {usd / total if total else 0:.2%} of the value"
                )
                is_capless = formula is headroom and reserve.cap <= 0
                outcome = "has no cap" if is_capless else f"would have scored {half_up(formula(reserve))}"
                lines.append(f"{short(reserve.asset)} ({size}) {outcome}")
        detail = f"Too small to count: {'; '.join(lines)}."
        return [_component("excludedReserves", "Excluded reserves", None, detail)] if lines else []


def _worst(formula: Callable[[Reserve], float], reserves: list[Reserve]) -> tuple[float, list[Reserve]]:
    values = list(map(formula, reserves))
    least = min(values)
    return least, [reserve for reserve, value in zip(reserves, values, strict=True) if value == least]


def _tie(tied: list[Reserve], among: list[Reserve]) -> str:
    if len(tied) == 1:
        return ""
    return f"A tie of {f'all {len(tied)}' if len(tied) == len(among) else f'{len(tied)} of {len(among)}'} reserves. "


def _oldest_first(reserve: Reserve) -> tuple[bool, int]:
    return reserve.price is not None, reserve.priced_at


def _balance(reserve: Reserve) -> str:
    return f"{short(reserve.asset)} has {_tokens(reserve.borrowed)} borrowed of {_tokens(reserve.supplied)} supplied"


def _tokens(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 1 else f"{amount:.3g}"


def _admin_by_count(admin: Admin) -> str:
    if admin.is_contract or (account := admin.account) is None:
        kind = "is a contract" if admin.is_contract else "was not read"
        return f"The admin {admin.address} {kind}: this is a neutral baseline, not a measurement."
    return (
        f"The admin {admin.address} is {'a multisig' if version1.is_multisig(account) else 'a single key'} "
        f"(signers: {account.signer_count}, high threshold: {account.high_threshold}). "
        f"Operations in {account.activity_window_days} days: {account.recent_ops}."
    )


def _admin_by_weight(admin: Admin | None) -> str:
    lowest = "so it takes the lowest grade, which is not a measurement."
    if admin is None:
        return f"none was found, {lowest}"
    holder = version2.controlling(admin)
    name = holder.address if holder is admin else f"the contract {admin.address} answers to {holder.address}, which"
    if holder.is_contract or (account := holder.account) is None:
        return f"{name} {'is a contract with no known controller' if holder.is_contract else 'was not read'}, {lowest}"
    if account.signers is None or account.medium_threshold is None:
        kind = "counts as a single key, since its signers' weights were not read"
    else:
        weights = ", ".join(str(signer.weight) for signer in account.signers) or "none"
        kind = (
            f"is {'a' if version2.is_multisig(account) else 'not a'} multisig (weights: {weights}; "
            f"medium threshold: {account.medium_threshold}, high: {account.high_threshold})"
        )
    if account.idle_days is None:
        return f"{name} {kind}. Its last transaction was not read, so the full penalty applies."
    at_least = " or more" if account.idle_days >= account.activity_window_days else ""
    return f"{name} {kind}. Days since it sent a transaction: {account.idle_days}{at_least}."
