"""Each rule, on states small enough to work out by hand."""

import pytest
from stellar_sdk import StrKey

from tests.risk.raw_states import NOW, account, address, contract, reserve, scored, state

COLLATERAL, ORACLE, ADMIN, LIQUIDITY, UTILIZATION = range(5)
either_protocol = pytest.mark.parametrize("adapter", ["blend", "kinetic"])


def both(raw, factor):
    return scored(raw, 1).values[factor], scored(raw, 2).values[factor]


def details(result, factor):
    return {component.id: component.detail for component in result.factors[factor].components}


@either_protocol
def test_a_plain_market(adapter):
    raw = state(adapter, [reserve(3000, 1200, age=450), reserve(500, 0, price=2)], account(idle=24, recent=4))
    assert (scored(raw, 1).safety_score, scored(raw, 1).values) == (68, (75, 75, 78, 60, 50))
    assert (scored(raw, 2).safety_score, scored(raw, 2).values) == (63, (38, 75, 86, 60, 50))


@either_protocol
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"age": 300}, (100, 90)),
        ({"age": 600}, (50, 50)),
        ({"age": 900}, (0, 0)),
        ({"age": -1}, (100, 0)),
        ({"price": None}, (0, 0)),
        ({"price": 0}, (100, 0)),
        ({"bounded": False}, (0, 0)),
        ({"supplied": 1, "age": 900}, (0, 90)),
    ],
)
def test_the_worst_feed_sets_the_oracle_factor(adapter, change, expected):
    assert both(state(adapter, [reserve(), reserve() | change]), ORACLE) == expected


@pytest.mark.parametrize(
    ("oracle", "feed", "expected"),
    [
        ({"maxPriceChangeBps": 9900}, {}, (100, 1)),
        ({"maxPriceChangeBps": 50_000}, {}, (100, 0)),
        ({"maxPriceChangeBps": 0}, {}, (0, 0)),
        ({"paused": True}, {}, (100, 0)),
        ({}, {"manualOverrideActive": True}, (100, 0)),
        ({}, {"enabled": False}, (100, 0)),
        ({}, {"breakerBaseline": "0"}, (0, 0)),
        ({}, {"breakerBaseline": None}, (0, 0)),
        ({}, {"maxAge": 0}, (100, 90)),
    ],
)
def test_a_loose_or_bypassed_breaker_costs_only_under_version_2(oracle, feed, expected):
    raw = state("kinetic", [reserve()])
    raw["oracleConfig"] |= oracle
    raw["reserves"][0]["priceConfig"] |= feed
    assert both(raw, ORACLE) == expected


@pytest.mark.parametrize(("age", "expected"), [(2700, (100, 50)), (3600, (100, 0)), (64_800, (50, 0))])
def test_a_slow_feed_is_dead_after_an_hour_under_version_2(age, expected):
    raw = state("blend", [reserve(age=age)])
    raw["oracleConfig"]["maxAge"] = 86_400
    raw["oracleConfig"]["oracles"][0]["resolution"] = 43_200
    assert both(raw, ORACLE) == expected


@pytest.mark.parametrize("position", [-1, 1])
def test_a_feed_that_is_not_listed_has_no_interval(position):
    raw = state("blend", [reserve(age=450)])
    raw["reserves"][0]["priceConfig"]["oracleIndex"] = position
    assert both(raw, ORACLE) == (50, 50)


def test_a_base_asset_is_not_graded_unless_its_price_is_lost():
    raw = state("blend", [reserve(age=5000, bounded=False), reserve()])
    raw["oracleConfig"]["baseAssets"] = [address("A")]
    assert both(raw, ORACLE) == (100, 90)
    raw["reserves"][0]["price"] = None
    assert both(raw, ORACLE) == (100, 0)


def test_a_slow_clock_does_not_put_a_price_in_the_future():
    assert both(state("blend", [reserve(age=-3)]) | {"closedAt": NOW + 3}, ORACLE) == (100, 90)


@pytest.mark.parametrize(
    ("admin", "expected"),
    [
        (account(), (90, 90)),
        (account(idle=27, recent=200), (60, 87)),
        (account(idle=0), (90, 60)),
        (account(idle=99), (90, 90)),
        (account([2, 1]), (90, 40)),
        (account(medium=1), (90, 40)),
        (account(high=1), (40, 40)),
        (account([0, 1]), (90, 40)),
        (contract(), (60, 10)),
        (contract(contract(account())), (60, 60)),
        (contract(account([1], 1, 1)), (60, 40)),
    ],
)
def test_admin_grades(admin, expected):
    assert both(state("blend", [reserve()], admin, admin), ADMIN) == expected


@pytest.mark.parametrize(
    ("admin", "expected"), [(account(), 37), (account([1], 1, 1), 20), (contract(account()), 27), (contract(), 10)]
)
def test_markets_differ_although_the_oracles_admin_is_unknown(admin, expected):
    factor = scored(state("blend", [reserve()], admin) | {"oracleAdmin": None}).factors["adminKeySafety"]
    assert factor.value == expected
    assert "Oracle admin: none was found, so it takes the lowest grade, which is not a measurement." in factor.detail


def test_a_single_key_at_either_end_stays_below_the_busiest_multisig():
    single, busy = account([1], 1, 1), account(idle=0)
    pairs = [(single, account()), (account(), single), (busy, busy)]
    assert [both(state("blend", [reserve()], *pair), ADMIN)[1] for pair in pairs] == [57, 57, 60]


def test_a_key_that_is_also_a_signed_payload_signer_is_one_key():
    key, admin = bytes(range(32)), account([1, 1])
    plain, payload = admin["account"]["signers"]
    plain["key"] = StrKey.encode_ed25519_public_key(key)
    for owner, expected in [(key, 40), (key[::-1], 90)]:
        payload["key"] = StrKey.encode_ed25519_signed_payload(owner + b"\0\0\0\4data")
        assert both(state("blend", [reserve()], admin, admin), ADMIN) == (90, expected)


def test_a_reserve_without_a_cap_is_skipped_by_version_1_only():
    assert both(state("blend", [reserve(), reserve(1000, 900, cap=0)]), UTILIZATION) == (100, 0)


def test_debt_is_not_dust_because_little_is_supplied():
    assert both(state("blend", [reserve(), reserve(0, 900)]), LIQUIDITY) == (100, 0)


def test_a_sliver_of_a_large_market_is_dust_even_without_a_price():
    assert scored(state("blend", [reserve(10**7), reserve(0.01, price=None)])).values == (0, 90, 90, 100, 100)


@either_protocol
def test_version_2_rounds_every_exact_tie_up(adapter):
    def wrong(methodology):
        results = {free: scored(state(adapter, [reserve(200, 200 - free)]), methodology) for free in range(1, 200, 2)}
        return [free for free, result in results.items() if result.values[LIQUIDITY] != (free + 1) // 2]

    assert wrong(1)
    assert not wrong(2)


def test_version_2_rounds_a_tied_total_up():
    admin = account(idle=24, recent=2)
    raw = state("blend", [reserve(100, 69, age=366)], admin, admin)
    first, second = scored(raw, 1), scored(raw, 2)
    assert first.values == second.values == (0, 89, 84, 31, 14)  # exactly 46.5
    assert (first.safety_score, second.safety_score) == (46, 47)


@either_protocol
@pytest.mark.parametrize(
    ("reserves", "scorable"),
    [
        ([], False),
        ([reserve(0)], False),
        ([reserve(4.9)], False),
        ([reserve(5)], True),
        ([reserve(0, price=None)], False),
        ([reserve(price=None)], True),
        ([reserve(price=0)], True),
    ],
)
def test_an_emptied_market_is_not_scorable_but_an_unpriced_one_is(adapter, reserves, scorable):
    assert scored(state(adapter, reserves)).scorable is scorable


@pytest.mark.parametrize(
    ("status", "level", "origin"),
    [
        (0, "active", "admin"),
        (1, "active", "protocol"),
        (2, "borrowingDisabled", "admin"),
        (3, "borrowingDisabled", "indeterminate"),
        (4, "entryDisabled", "admin"),
        (5, "entryDisabled", "protocol"),
        (6, "notOperational", "indeterminate"),
    ],
)
def test_blend_statuses(status, level, origin):
    found = scored(state("blend", [reserve()]) | {"status": status}).operational_state
    assert (found.level, found.origin, found.source) == (level, origin, f"PoolConfig.status = {status}")
    assert found.as_of == "2027-01-15T08:00:00.000Z"
    assert ("backstop" in found.detail) == (status in (3, 5))


def test_version_2_sees_an_unknown_status_and_a_disabled_reserve():
    unknown, disabled = state("blend", [reserve()]) | {"status": 9}, state("blend", [reserve()])
    disabled["reserves"][0]["config"]["enabled"] = False
    assert [scored(unknown, version).operational_state.level for version in (1, 2)] == ["active", "unknown"]
    assert [scored(disabled, version).operational_state.level for version in (1, 2)] == ["active", "entryDisabled"]


def test_kinetic_publishes_the_earliest_of_the_most_restrictive_readings():
    raw = state("kinetic", [reserve()] * 3)
    for each, flags in zip(
        raw["reserves"], [{"borrowingEnabled": False}, {"frozen": True}, {"frozen": True}], strict=True
    ):
        each["flags"] |= flags
    found = scored(raw).operational_state
    assert (found.level, found.blocked, found.origin) == ("entryDisabled", ["supply", "borrow"], "admin")
    assert found.source == "ReserveConfiguration(CBBBBB…) active=true frozen=true borrowing_enabled=true paused=false"
    assert scored(raw | {"paused": True}).operational_state.level == "exitDisabled"


def test_the_oracle_is_explained_with_ties_and_short_addresses():
    result = scored(state("blend", [reserve(), reserve(age=1000), reserve(price=None)]), 1)
    words = details(result, "oracleSafety")
    assert result.factors["oracleSafety"].detail == words["priceFreshness"]
    assert words["priceFreshness"].startswith("A tie of 2 of 3 reserves.")
    assert "Stellar:CBBBBB…: 1000 s old (fresh up to 300 s, dead from 900 s)" in words["priceFreshness"]
    assert words["deviationBound"].startswith("A tie of all 3 reserves.")
    assert words["priceAges"] == (
        "Stellar:CCCCCC… no price, Stellar:CBBBBB… 1000 s old, Stellar:CAAAAA… 0 s old. "
        "Unpriced or older than the market's own limit of 900 s: 2 of 3."
    )


def test_excluded_reserves_are_disclosed_with_what_they_would_have_scored():
    result = scored(state("blend", [reserve(998), reserve(2, 1, cap=0)]), 1)
    listed = "Too small to count: CBBBBB… ($2.00, 0.20% of the value)"
    assert details(result, "liquiditySafety") == {"excludedReserves": f"{listed} would have scored 50."}
    assert details(result, "utilizationSafety") == {"excludedReserves": f"{listed} has no cap."}


@pytest.mark.parametrize(
    ("reserves", "factor", "words"),
    [
        ([reserve(0)], "liquiditySafety", "nothing is supplied"),
        ([reserve(0.002, 0.0005, price=90_000)], "liquiditySafety", "0.0005 borrowed of 0.002 supplied"),
        ([reserve(cap=0)], "utilizationSafety", "no cap is configured"),
        ([reserve()] * 3, "collateralSafety", "33.3% of the value (n = 3, HHI 0.333)"),
        ([reserve()], "adminKeySafety", "a neutral baseline, not a measurement"),
        ([reserve(bounded=False, age=900)], "oracleSafety", "nothing bounds a move"),
    ],
)
def test_each_factor_says_why(reserves, factor, words):
    assert words in scored(state("blend", reserves, contract()), 1).factors[factor].detail
