import json
from collections import Counter

import pytest
from stellar_sdk import scval

from ledgerfold.indexer.simulator import Chain, Simulator, Stage, TokenActivity
from ledgerfold.indexer.simulator.xdr import (
    account,
    address,
    binary,
    boolean,
    contract,
    i128,
    string,
    struct,
    symbol,
    u32,
    u64,
    vec,
    void,
)
from ledgerfold.indexer.stellar.position import position_at
from ledgerfold.readmodel.testing import fold, raw
from ledgerfold.readmodel.token import token
from ledgerfold.readmodel.token.events import Transfer
from ledgerfold.readmodel.token.tables import Account, AdminChange, Approval, Authorization, Movement
from tests.indexing import SHARED, Indexer, needs_shared

TOKEN, OTHER = contract(1), contract(2)
ADMIN, ANA, BO = sorted(account(n) for n in range(3))


def emitted(*events):
    return [
        raw([symbol(name), *(address(t) if isinstance(t, str) else t for t in topics)], data)
        for name, topics, data in events
    ]


def folding(*events, **options):
    return fold(token, emitted(*events), **options)


def moves(movements):
    return [(each.kind, each.sender, each.recipient, each.amount) for each in movements]


@pytest.mark.parametrize("asset", [[], [string("native")]], ids=["sep-41", "asset contract"])
@pytest.mark.parametrize("amount", [i128, lambda n: struct(amount=i128(n), extra=vec(u32(1)))], ids=["bare", "map"])
def test_each_kind_of_movement_is_folded_in_each_shape(asset, amount):
    folded = folding(
        ("mint", [ANA, *asset], amount(100)),
        ("mint", [ADMIN, ANA, *asset], amount(200)),
        ("transfer", [ANA, BO, *asset], amount(50)),
        ("burn", [ANA, *asset], amount(7)),
        ("clawback", [BO, *asset], amount(3)),
        ("clawback", [ADMIN, BO, *asset], amount(2)),
    )
    assert moves(folded.rows(Movement)) == [
        ("mint", None, ANA, 100),
        ("mint", None, ANA, 200),
        ("transfer", ANA, BO, 50),
        ("burn", ANA, None, 7),
        ("clawback", BO, None, 3),
        ("clawback", BO, None, 2),
    ]
    assert folded.rows(Account) == [Account(ANA, 300, 57, 243), Account(BO, 50, 5, 45)]


def test_a_muxed_id_is_kept_with_its_type():
    ids = [u64(2**64 - 1), string("rent"), string(b"a\0\xff\\\t\n"), binary(b"\1" * 32), void()]
    folded = folding(*(("transfer", [ANA, BO], struct(amount=i128(1), to_muxed_id=each)) for each in ids))
    assert [(each.muxed_id, each.muxed_id_type) for each in folded.rows(Movement)] == [
        ("18446744073709551615", "id"),
        ("rent", "text"),
        ("a\\x00\\xff\\\\\t\n", "text"),
        ("01" * 32, "hash"),
        (None, None),
    ]


def test_the_last_approval_authorization_and_each_admin_change_are_kept():
    folded = folding(
        ("approve", [ANA, BO], vec(i128(5), u32(2000))),
        ("set_authorized", [ANA, string("native")], boolean(True)),
        ("approve", [ANA, BO, string("native")], struct(amount=i128(9), live_until_ledger=u32(3000))),
        ("set_authorized", [ADMIN, ANA, string("native")], boolean(False)),
        ("set_admin", [ADMIN, string("native")], address(BO)),
    )
    assert folded.rows(Approval) == [Approval(ANA, BO, 9, 3000, 3)]
    assert folded.rows(Authorization) == [Authorization(ANA, False, 4)]
    assert folded.rows(AdminChange) == [AdminChange(position_at(5, 1), ADMIN, BO, 5)]


def test_network_fees_count_even_for_failed_transactions_and_a_contracts_own_fee_event_does_not(chain):
    chain.charge_fee(TOKEN, ANA, 100, successful=False)
    chain.charge_fee(TOKEN, ANA, -30, stage=Stage.AFTER_ALL)
    chain.emit(TOKEN, [symbol("fee"), address(BO)], i128(999))
    chain.close()
    folded = fold(token, chain.events)
    assert moves(folded.rows(Movement)) == [("fee", ANA, None, 100), ("refund", None, ANA, 30)]
    assert folded.rows(Account) == [Account(ANA, 30, 100, -70)]


def test_a_transfer_to_oneself_counts_both_ways():
    folded = fold(token, [Transfer(sender=ANA, recipient=ANA, asset=None, amount=5)])
    assert folded.rows(Account) == [Account(ANA, 5, 5, 0)]


async def test_sums_stay_exact_past_128_bits_in_postgres(chain, indexer):
    amounts = [2**63, 2**127 - 1, 2**127 - 1, 2**127 - 1, -(2**127)]
    await indexer.watch({TOKEN: ["token"]})
    for amount in amounts:
        chain.emit(TOKEN, [symbol("mint"), address(ANA)], i128(amount))
        chain.close()
        await indexer.catch_up()
    assert await indexer.rows(Account) == [Account(ANA, sum(amounts), 0, sum(amounts))]


def test_a_transfer_of_something_else_than_an_amount_is_quarantined():
    folded = folding(
        ("transfer", [ANA, BO], u32(7)), ("transfer", [ANA], i128(1)), ("unheard_of", [], void()), strict=False
    )
    assert folded.rows(Movement) == []
    assert [reason for _, reason in folded.quarantine] == [
        "DecodeError: the data is U32, not I128 or MAP",
        "DecodeError: it has 2 topics, not 3 or 4",
    ]


@pytest.mark.parametrize("wanted", [{TOKEN: ["token"], OTHER: ["token"]}, {"all": ["token"]}], ids=["listed", "all"])
async def test_two_tokens_never_blend(chain, indexer, wanted):
    for each, amount in ((TOKEN, 5), (OTHER, 7)):
        chain.emit(each, [symbol("mint"), address(ANA)], i128(amount))
    chain.close()
    await indexer.watch(wanted)
    await indexer.catch_up()
    assert await indexer.rows(Account, TOKEN) == [Account(ANA, 5, 0, 5)]
    assert await indexer.rows(Account, OTHER) == [Account(ANA, 7, 0, 7)]


def flows_by_the_sdk(events):
    """A plain sum that shares no code with the projection."""
    received, sent = Counter(), Counter()
    for event in events:
        name, *topics = (scval.to_native(each) for each in event["topic"])
        if name not in ("transfer", "mint", "burn", "clawback", "fee"):
            continue
        data = scval.to_native(event["value"])
        amount = data["amount"] if isinstance(data, dict) else data
        parties = [(event["contractId"], each.address) for each in topics if not isinstance(each, str)]
        if name in ("transfer", "mint") or amount < 0:
            received[parties[-1]] += abs(amount)
        if name != "mint" and amount >= 0:
            sent[parties[0] if name == "transfer" else parties[-1]] += amount
    return {key: (received[key], sent[key], received[key] - sent[key]) for key in received.keys() | sent.keys()}


async def flows_in_the_tables(indexer, events):
    return {
        (each, row.address): (row.received, row.sent, row.net)
        for each in {event["contractId"] for event in events}
        for row in await indexer.rows(Account, each)
    }


async def test_a_lively_history_sums_as_the_sdk_says_live_and_after_a_reindex(chain, indexer):
    activity = TokenActivity(chain)
    await indexer.watch({each: ["token"] for each in activity.contracts})
    indexer.configure(page_limit=7)
    for _ in range(3):  # each round is a restart, so rows are loaded as well as created
        for _ in range(5):
            activity.add_ledger()
            chain.close()
        await indexer.catch_up()
    live = [await indexer.rows(each) for each in token.row_types]
    assert await flows_in_the_tables(indexer, chain.events) == flows_by_the_sdk(chain.events)
    assert fold(token, chain.events).rows(Account, activity.contracts[0]) == await indexer.rows(
        Account, activity.contracts[0]
    )
    await indexer.reindex()
    assert [await indexer.rows(each) for each in token.row_types] == live


@needs_shared
async def test_real_mainnet_events_sum_as_the_sdk_says(database):
    lines = (SHARED / "data/chain/events.jsonl").read_text().splitlines()
    events = [event for event in map(json.loads, lines) if event["_network"] == "mainnet"]
    chain = Chain.from_events(events)
    with Simulator(chain, metadata_bytes=0) as node:
        indexer = Indexer(database, chain, node.url)
        await indexer.watch({"all": ["token"]})
        await indexer.catch_up()
    assert await indexer.quarantine() == {}
    assert await flows_in_the_tables(indexer, events) == flows_by_the_sdk(events)
