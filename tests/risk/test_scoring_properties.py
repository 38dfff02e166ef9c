"""What methodology 2 promises. Each property is also run on methodology 1, where it must fail."""

import copy

import msgspec
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.risk.raw_states import account, contract, reserve, scored, state

adapters = st.sampled_from(["blend", "kinetic"])
caps = st.sampled_from([0.8, 0.95, 0.5, 0])
ages = st.sampled_from([0, 0, 300, 450, 899, 5000, -1])
prices = st.sampled_from([1, 1, 1, 0.16, 90_000, 10**9, 0.0000001, None, 0, -1])
amounts = st.sampled_from([1000, 2500, 10**6, 10**8, 40, 5, 4, 0.001, 0.0000001, 0])


@st.composite
def reserves(draw, amounts=amounts, prices=prices):
    supplied = draw(amounts)
    borrowed = supplied * draw(st.sampled_from([0, 0.125, 0.5, 0.775, 1, 1.2]))
    return reserve(supplied, borrowed, draw(prices), draw(ages), draw(caps), draw(st.sampled_from([True, True, False])))


markets = st.lists(reserves(), min_size=1, max_size=5)
thresholds = st.integers(0, 6)
accounts = st.builds(account, st.lists(st.integers(0, 4), max_size=4), thresholds, thresholds, st.integers(0, 31))
mishaps = st.sampled_from(
    [{}, {"price": None}, {"price": 0}, {"price": -1}, {"age": 10_000}, {"age": -1}, {"age": -(10**6)}]
)
dust = reserves(st.sampled_from([0, 0.0000001, 0.000004])) | reserves(
    st.sampled_from([0.01, 4]), st.sampled_from([1, 0.16])
)


def promise(*strategies, examples=100):
    """Makes a test that the property holds under version 2, and that these same examples break it under version 1."""

    def decorate(holds):
        def run(methodology, **options):
            @settings(max_examples=examples, **options)
            @given(st.tuples(*strategies))
            def check(arguments):
                holds(lambda raw: scored(raw, methodology), *arguments)

            check()

        def test():
            run(2)
            with pytest.raises(AssertionError):
                run(1, phases=[Phase.generate], report_multiple_bugs=False)

        return test

    return decorate


@promise(adapters, markets, st.lists(mishaps, min_size=5, max_size=5), st.booleans(), examples=300)
def test_a_price_going_wrong_never_raises_the_score(score, adapter, market, mishaps, has_base):
    def values(reserves):
        raw = state(adapter, reserves)
        if has_base and adapter == "blend":
            raw["oracleConfig"]["baseAssets"] = [raw["reserves"][0]["asset"]]
        result = score(raw)
        return result.safety_score, *result.values

    struck = [each | mishap for each, mishap in zip(market, mishaps, strict=False)]
    before = values(market)
    for after in [struck, *([*market[:at], struck[at], *market[at + 1 :]] for at in range(len(market)))]:
        assert all(new <= old for new, old in zip(values(after), before, strict=True))


@promise(adapters, accounts, st.integers(1, 200))
def test_nothing_a_stranger_sends_moves_the_score(score, adapter, admin, sent):
    pestered = copy.deepcopy(admin)
    pestered["account"]["recentOps"] += sent
    assert (
        score(state(adapter, [reserve()], pestered, pestered)).values
        == score(state(adapter, [reserve()], admin, admin)).values
    )


@promise(adapters, st.lists(st.integers(0, 4), max_size=4), thresholds, thresholds, st.integers(0, 2))
def test_an_account_that_one_key_can_sign_for_is_no_multisig(score, adapter, others, medium, high, spare):
    admin = account([*others, max(1, medium) + spare], medium, high)
    assert (
        score(state(adapter, [reserve()], admin)).values
        == score(state(adapter, [reserve()], account([1], 1, 1))).values
    )


@promise(adapters, markets, dust, examples=200)
def test_adding_a_dust_reserve_moves_nothing(score, adapter, market, dust):
    assert score(state(adapter, [*market, dust])).values == score(state(adapter, market)).values


INPUTS = [
    *(
        (admin, "account", field)
        for admin in ("admin", "oracleAdmin")
        for field in ("signers", "mediumThreshold", "idleDays")
    ),
    ("admin", "account"),
    ("oracleAdmin", "account"),
    ("oracleAdmin",),
    ("reserves", 0, "price"),
    ("reserves", 0, "priceConfig"),
]


def unread(raw, path):
    parent = raw = copy.deepcopy(raw)
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = None
    return raw


@promise(adapters, markets, accounts, accounts, st.sampled_from(INPUTS))
def test_an_unread_input_is_never_taken_at_its_best(score, adapter, market, admin, oracle_admin, path):
    raw = state(adapter, market, admin, oracle_admin)
    assert score(unread(raw, path)).safety_score <= score(raw).safety_score
    best = state(adapter, [reserve(), reserve()])
    assert score(unread(best, path)).safety_score < score(best).safety_score


def leaves(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from leaves(value[key])


EXTREMES = {
    str: ["0", "1", "-1", "9" * 39, "-" + "9" * 39, "9" * 40, "", "1\n", "1e3"],
    int: [0, 1, -1, 255, 256, 2**64 - 1, 10**400, -(10**400), 253_402_300_799],
    list: [[]],
    bool: [True, False],
}


@settings(max_examples=250)
@given(adapters, markets, st.randoms(use_true_random=True))
def test_any_state_is_scored_or_refused_by_field(adapter, market, random):
    raw = state(adapter, market, contract(account()))
    for parent, key in random.sample(list(leaves(raw)), 12):
        kept = parent[key]
        parent[key] = random.choice(EXTREMES.get(type(kept), [None]))
        try:
            results = [scored(raw, 1), scored(raw, 2)]
        except msgspec.ValidationError as error:
            refusal = str(error)
            assert " at `$." in refusal
            parent[key] = kept
            continue
        for result in results:
            assert all(0 <= value <= 100 for value in (result.safety_score, *result.values))
            assert all(factor.detail for factor in result.factors.values())
            assert result.operational_state.as_of.endswith(".000Z")
