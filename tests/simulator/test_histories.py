import json
import re
from collections import Counter
from operator import attrgetter
from pathlib import Path

import psutil
import pytest
from stellar_sdk import SorobanServer, scval

from ledgerfold.indexer.simulator import MAINNET, Chain, SimulatorProcess, TokenActivity, TokenHistory, xdr
from ledgerfold.schema.errors import LedgerfoldError
from tests.indexing import SHARED, needs_shared

ROOT = Path(__file__).parents[2]
REAL = SHARED / "data/chain/events.jsonl"


def test_builders_agree_with_the_sdk():
    account, contract = xdr.account(1), xdr.contract(1)
    pairs = [
        (xdr.symbol("hello"), scval.to_symbol("hello")),
        (xdr.string("é"), scval.to_string("é")),
        (xdr.string(b"\0\xff"), scval.to_string(b"\0\xff")),
        (xdr.binary(b"1234"), scval.to_bytes(b"1234")),
        (xdr.address(contract), scval.to_address(contract)),
        (xdr.account_address(1), scval.to_address(account)),
        (xdr.i128(-(2**127)), scval.to_int128(-(2**127))),
        (xdr.u64(2**64 - 1), scval.to_uint64(2**64 - 1)),
        (xdr.vec(xdr.u32(7), xdr.void()), scval.to_vec([scval.to_uint32(7), scval.to_void()])),
        (
            xdr.struct(b=xdr.void(), a=xdr.boolean(True)),
            scval.to_struct({"a": scval.to_bool(True), "b": scval.to_void()}),
        ),
    ]
    assert [ours for ours, _ in pairs] == [theirs.to_xdr_bytes() for _, theirs in pairs]


def test_a_token_history_adds_up_to_what_it_expects():
    history = TokenHistory(1100, accounts=20)
    events, total, nets = history.chain().events, 0, Counter()
    for event in events:
        sender, recipient = (scval.to_native(topic).address for topic in event["topic"][1:])
        amount = scval.to_native(event["value"])
        total += amount
        nets[sender] -= amount
        nets[recipient] += amount
    assert history.expected() == (len(events), total, dict(nets))
    assert Counter(event["ledger"] for event in events) == {1001: 500, 1002: 500, history.last_ledger: 100}
    assert len({event["txHash"] for event in events}) == 1100


def test_a_process_serves_the_same_seeded_history_and_ends():
    history = TokenHistory(10, accounts=3)
    with SimulatorProcess(history.chain) as process, SorobanServer(process.url) as client:
        served = [(event.transaction_hash, event.value) for event in client.get_events(1000).events]
        assert process.call(attrgetter("calls")) == {"getEvents": 1}
    assert served == [(event["txHash"], event["value"]) for event in history.chain().events]
    assert not psutil.pid_exists(process.pid)


def test_activity_has_every_shape_and_overdraws_nobody(chain):
    activity = TokenActivity(chain)
    for _ in range(80):
        activity.add_ledger()
        chain.close()
    shapes = {(scval.to_native(each["topic"][0]), type(scval.to_native(each["value"]))) for each in chain.events}
    plain = {(name, int) for name in ("transfer", "mint", "burn", "clawback", "fee")}
    assert shapes == plain | {("transfer", dict), ("approve", list)}
    assert {event["contractId"] for event in chain.events} == set(activity.contracts)
    assert min(balance for token in activity.tokens for balance in token.balances.values()) >= 0


@pytest.fixture
def recorded():
    chain = Chain()
    for hole in (12_000_000, 1):
        chain.emit(xdr.contract(1), [xdr.symbol("a")], xdr.void())
        chain.close(hole)
    return chain.events


def test_a_file_is_served_without_its_annotations(recorded, tmp_path, simulator, rpc):
    lines = [json.dumps(event | {"_network": "mainnet"}) for event in recorded]
    lines.append(json.dumps(recorded[0] | {"_network": "testnet"}))
    path = tmp_path / "events.jsonl"
    path.write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
    chain = simulator.chain = Chain.from_file(path, network="mainnet")
    assert (chain.oldest, chain.latest, chain.passphrase) == (1001, 12_001_001, MAINNET)
    assert rpc(startLedger=1001)["events"] + rpc(startLedger=chain.latest)["events"] == recorded
    assert rpc("getLatestLedger")["closeTime"] == str(1_767_225_600 + 5 * 12_000_001)
    with pytest.raises(LedgerfoldError, match=r"Line 5 .* mixes the networks"):
        Chain.from_file(path)
    with pytest.raises(LedgerfoldError, match=r"Choose a network from \['mainnet', 'testnet'\]"):
        Chain.from_file(path, network="pubnet")


def test_bad_recordings_name_the_place(recorded, tmp_path):
    first, second = recorded
    for events, complaint in [
        ([second, first], "Event 2 is out of order"),
        ([first, first], "Event 2 is out of order"),
        ([first | {"id": "x"}], "Event 1 has the id 'x'"),
        ([first | {"ledger": 5}], "not an event id of its ledger"),
        ([first | {"ledgerClosedAt": "noon"}], "ledgerClosedAt"),
        ([[]], "Event 1 is not a getEvents event"),
        ([], "no recorded events"),
    ]:
        with pytest.raises(LedgerfoldError, match=complaint):
            Chain.from_events(events)
    path = tmp_path / "events.jsonl"
    with pytest.raises(LedgerfoldError, match="Cannot read"):
        Chain.from_file(path)
    path.write_text(json.dumps(first) + "\n{")
    with pytest.raises(LedgerfoldError, match=r"Line 2 .* is not JSON"):
        Chain.from_file(path)


@needs_shared
def test_real_mainnet_events_come_back_byte_for_byte(simulator, read_all):
    lines = [line for line in REAL.read_text().splitlines() if '"_network":"mainnet"' in line]
    chain = simulator.chain = Chain.from_file(REAL, network="mainnet")
    assert [event.decode() for event in chain.closed.rendered] == [re.sub(r',"_.*', "}", line) for line in lines]
    assert read_all(chain.oldest, 500) == chain.events


def test_the_manual_runs():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/simulator.md").read_text(), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
