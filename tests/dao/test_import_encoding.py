"""From ourdao-backend's JSON back to XDR."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.values import DecodeError, to_javascript
from ledgerfold.readmodel.dao import events
from ledgerfold.readmodel.dao.importing.encoding import OldEvent, to_raw

ANA = xdr.account(1)
ADDRESS = xdr.address(ANA)


def raw(topics, data, **columns):
    return to_raw(OldEvent("", 1, datetime.now(UTC), "", topics, data, **columns))


@pytest.mark.parametrize(("number", "amount"), [(3, "70"), ("3", 70)])
def test_id_and_amount_are_read_as_number_or_string(number, amount):
    assert raw(["loan_wait"], [number, amount]).value == xdr.vec(xdr.u32(3), xdr.i128(70))


@pytest.mark.parametrize("name", ["7", ANA, "loan", "a\\b ☃"])
def test_name_stays_a_string_whatever_it_looks_like(name):
    assert raw(["name_reg"], [name, ANA]).value == xdr.vec(xdr.string(name), ADDRESS)


@pytest.mark.parametrize("kind", [["Loan"], "Loan", "LOAN", {"tag": "loan"}])
def test_each_spelling_of_a_document_s_kind_is_the_enum(kind):
    assert raw(["doc_attn"], [kind, 0, ANA]).value == xdr.vec(xdr.vec(xdr.symbol("Loan")), xdr.u32(0), ADDRESS)


@pytest.mark.parametrize(
    ("symbol", "data", "value"),
    [("admin_add", [ANA], ADDRESS), ("threshold", [5100], xdr.u32(5100)), ("policy", [None], xdr.void())],
)
def test_bare_value_is_unwrapped(symbol, data, value):
    assert raw([symbol], data).value == value


def test_claim_is_read_from_its_topics():
    claim = events.ClaimedInTopics.__decode__(raw(["claimed", ANA, "9"], [{"amount": "9", "member": ANA}]))
    assert (claim.member, claim.amount) == (ANA, 9)


def test_policy_gets_the_types_that_the_fold_reads():
    policy = {"default_penalty_bps": 2000, "editing_period": "60", "quorum_bps": 1}
    assert events.PolicyChanged.__decode__(raw(["policy"], [policy, policy])).new == events.Policy(2000, 60)


@pytest.mark.parametrize("data", [[-1, "5"], [True, "5"], [1, "5.0"], [1, str(2**127)], [1, None], [1]])
def test_misfit_keeps_its_json_and_is_refused_by_the_declaration(data):
    event = raw(["loan_wait"], data)
    assert to_javascript(event.value) == (data if len(data) > 1 else data[0])
    with pytest.raises(DecodeError):
        events.WaitingForFunds.__decode__(event)


def test_only_what_was_lost_fails_to_decode():
    no_value, no_topic = raw(["joined"], [None], decode_error="x"), raw([None], [1], decode_error="x")
    assert (no_value.symbol, no_topic.symbol, to_javascript(no_topic.value)) == ("joined", None, 1)
    for lost in no_value.value, no_topic.topics[0]:
        with pytest.raises(DecodeError):
            to_javascript(lost)


TEXT = st.text(st.characters(codec="utf-8")) | st.sampled_from([ANA, xdr.contract(1), "0", "1"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**31), 2**32 - 1) | TEXT | st.just({"0": 1, "1": 255}),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@given(st.lists(JSON, max_size=3), st.lists(JSON, max_size=3))
def test_unknown_event_renders_back_as_it_was(topics, data):
    event = raw(["unheard_of", *topics], data)
    value = to_javascript(event.value)
    assert [to_javascript(each) for each in event.topics] == ["unheard_of", *topics]
    assert (value if isinstance(value, list) else [value]) == data
