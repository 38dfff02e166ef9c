from base64 import b64encode
from random import Random

import pytest

from ledgerfold.indexer.simulator import Node, Stage, xdr
from ledgerfold.indexer.stellar.position import end_of, parts_of

A, B = xdr.contract(1), xdr.contract(2)
SWAP, ONE = xdr.symbol("swap"), xdr.u32(1)
SWAP64 = b64encode(SWAP).decode()
TOPIC = "filter 1 invalid: topic 1 invalid: "


def ids(page):
    return [event["id"] for event in page["events"]]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"xdrFormat": "x"}, "got 'x': expected base64, json for optional 'xdrFormat'"),
        ({"pagination": {"cursor": end_of(1000)}}, "ledger ranges and cursor cannot both be set"),
        (
            {"startLedger": None, "endLedger": 5, "pagination": {"cursor": end_of(1000)}},
            "ledger ranges and cursor cannot both be set",
        ),
        ({"startLedger": None}, "startLedger must be positive"),
        ({"pagination": {"limit": 10_001}}, "limit must not exceed 10000"),
        ({"filters": [{}] * 6}, "maximum 5 filters per request"),
        (
            {"filters": [{}, {"type": "diagnostic"}]},
            "filter 2 invalid: filter type invalid: if set, type must be either 'system' or 'contract'",
        ),
        ({"filters": [{"contractIds": [A] * 6}]}, "filter 1 invalid: maximum 5 contract IDs per filter"),
        ({"filters": [{"topics": [["*"]] * 6}]}, "filter 1 invalid: maximum 5 topics per filter"),
        ({"filters": [{"contractIds": [A, xdr.account(1)]}]}, "filter 1 invalid: contract ID 2 invalid"),
        ({"filters": [{"topics": [[]]}]}, TOPIC + "topic must have at least 1 segment"),
        ({"filters": [{"topics": [["*"] * 5]}]}, TOPIC + "topic cannot have more than 4 segments"),
        (
            {"filters": [{"topics": [["*", "**", "*"]]}]},
            TOPIC + "segment 2 invalid: wildcard '**' is only allowed as the last segment",
        ),
        ({"startLedger": "1000"}, "invalid parameters"),
        ({"pagination": {"cursor": ""}}, "invalid parameters"),
        ({"pagination": {"cursor": "1-4294967296"}}, "invalid parameters"),
        ({"filters": [{"topics": [["!"]]}]}, "invalid parameters"),
        ({"filters": [{"topics": [["AAAA"]]}]}, "invalid parameters"),
    ],
)
def test_bad_requests_get_the_real_message(rpc, params, message):
    assert rpc(**{"startLedger": 1000} | params) == (-32602, message)


def test_limit_defaults_to_100_and_its_maximum_can_be_lowered(chain, simulator, rpc):
    for _ in range(101):
        chain.emit(A, [SWAP], ONE)
    chain.close()
    assert len(ids(rpc(startLedger=1000, endLedger=None, unknown=1, pagination={"limit": 0, "cursor": None}))) == 100
    simulator.max_limit = 5
    assert rpc(startLedger=1000, pagination={"limit": 6}) == (-32602, "limit must not exceed 5")


@pytest.mark.parametrize(
    ("filters", "wanted"),
    [
        ([], [0, 1, 2, 3, 4]),
        ([{"contractIds": []}], [0, 1, 2, 3, 4]),
        ([{"contractIds": [A]}, {"contractIds": [A]}], [0, 1, 4]),
        ([{"contractIds": [xdr.contract(9)]}], []),
        ([{"topics": [[SWAP64]]}], [0]),
        ([{"topics": [[SWAP64, "**"]]}], [0, 1]),
        ([{"topics": [["*"], ["*", "*"]]}], [0, 1, 2, 4]),
        ([{"contractIds": [B], "topics": [["*"]]}], [2]),
        ([{"contractIds": [B]}, {"type": "system"}], [2, 3, 4]),
        ([{"type": "contract"}], [0, 1, 2, 3]),
        ([{"type": "contract,system", "contractIds": [A]}], [0, 1, 4]),
    ],
)
def test_filters_are_ored_and_their_parts_anded(chain, read_all, filters, wanted):
    emitted = [
        chain.emit(A, [SWAP], ONE),
        chain.emit(A, [SWAP, ONE], ONE),
        chain.emit(B, [xdr.string("swap")], ONE),
        chain.emit(B, [], ONE),
        chain.emit(A, [xdr.symbol("executable_update")], xdr.vec(), type="system"),
    ]
    chain.close()
    assert [event["id"] for event in read_all(1000, 2, filters)] == [emitted[each] for each in wanted]


def test_old_servers_drop_the_filter_that_names_no_contract(chain, simulator, rpc):
    emitted = [chain.emit(A, [ONE], ONE), chain.emit(B, [SWAP], ONE)]
    chain.close()
    filters = [{"contractIds": [A]}, {"topics": [[SWAP64]]}]
    assert ids(rpc(startLedger=1000, filters=filters)) == emitted
    simulator.version = 26
    assert ids(rpc(startLedger=1000, filters=filters)) == emitted[:1]


@pytest.mark.parametrize("seed", range(5))
def test_paging_any_contracts_gives_each_event_once(chain, read_all, seed):
    random = Random(seed)
    contracts = [xdr.contract(number) for number in range(8)]
    for _ in range(300):
        chain.emit(random.choice(contracts), [SWAP], ONE, same_operation=random.random() < 0.5)
        if random.random() < 0.1:
            chain.close(random.choice([1, 1, 7000]))
    chain.close()
    chain.retention = 10**6
    watched = random.sample(contracts, seed + 1)
    served = read_all(1000, random.randint(1, 20), [{"contractIds": watched}])
    assert served == [event for event in chain.events if event["contractId"] in watched] != []


def test_a_scan_covers_10000_ledgers_and_a_cursor_9999_more(chain, rpc):
    chain.close(50_000)
    page = rpc(startLedger=1000)
    assert (page["events"], page["cursor"], page["latestLedger"]) == ([], end_of(10_999), 51_000)
    assert rpc(pagination={"cursor": page["cursor"]})["cursor"] == end_of(20_998)
    assert rpc(pagination={"cursor": end_of(51_000)})["cursor"] == end_of(51_000)


def test_end_ledger_is_exclusive_and_may_precede_the_start(chain, rpc):
    chain.emit(A, [SWAP], ONE)
    chain.close(5)
    assert ids(rpc(startLedger=1000, endLedger=1001)) == []
    assert len(ids(rpc(startLedger=1000, endLedger=1002))) == 1
    assert rpc(startLedger=1003, endLedger=1001)["cursor"] == end_of(1000)


def test_a_full_page_ends_inside_a_transaction_and_the_open_ledger_is_unseen(chain, rpc):
    emitted = [chain.emit(A, [SWAP], ONE, same_operation=True) for _ in range(3)]
    assert ids(rpc(startLedger=1000)) == []
    chain.close()
    assert rpc(startLedger=1000, pagination={"limit": 2})["cursor"] == emitted[1]
    assert rpc(startLedger=1000, pagination={"limit": 3})["cursor"] == emitted[2]


def test_too_old_and_too_new_read_the_same(chain, simulator, rpc):
    chain.retention = 10
    chain.close(20)
    refusal = (-32600, "startLedger must be within the ledger range: 1011 - 1020")
    assert rpc(startLedger=1010) == rpc(startLedger=1021) == rpc(pagination={"cursor": end_of(1010)}) == refusal
    assert rpc(startLedger=1011)["oldestLedger"] == 1011
    simulator.version = 21.4
    assert rpc(startLedger=1010) == (-32600, "start is before oldest ledger")
    assert rpc(startLedger=1021) == (-32600, "start is after newest ledger")


def test_ids_follow_the_fee_stages(chain):
    payer = xdr.account(1)
    chain.charge_fee(A, payer, 100, successful=False)
    chain.charge_fee(A, payer, 100)
    chain.emit(B, [SWAP], ONE)
    chain.emit(A, [SWAP], ONE, same_operation=True)
    chain.emit(B, [SWAP], ONE, same_transaction=True)
    chain.charge_fee(A, payer, -5, stage=Stage.AFTER_ALL)
    chain.charge_fee(A, payer, -5, stage=Stage.AFTER_TRANSACTION)
    chain.close()
    events = chain.events
    places = [(0, 0, 0), (0, 0, 1), (2, 0, 0), (2, 0, 1), (2, 1, 0), (2, 4095, 0), (1048575, 0, 0)]
    assert [parts_of(event["id"])[1:] for event in events] == places
    assert [(event["transactionIndex"], event["operationIndex"]) for event in events] == [p[:2] for p in places]
    assert [event["inSuccessfulContractCall"] for event in events] == [False] + [True] * 6
    assert [event["txHash"] == events[2]["txHash"] for event in events] == [False] + [True] * 6


@pytest.mark.parametrize(
    ("version", "event_fields", "page_fields"),
    [
        (21.5, {"pagingToken", "inSuccessfulContractCall"}, 2),
        (22, {"pagingToken", "inSuccessfulContractCall"}, 3),
        (28, {"operationIndex", "transactionIndex", "inSuccessfulContractCall"}, 6),
        (29, {"operationIndex", "transactionIndex"}, 6),
    ],
)
def test_each_version_has_its_own_fields(chain, simulator, rpc, version, event_fields, page_fields):
    chain.emit(A, [], 'not "base64"')
    chain.close()
    simulator.version = version
    page = rpc(startLedger=1000)
    [event] = page["events"]
    assert set(event) == {"type", "ledger", "ledgerClosedAt", "contractId", "id", "txHash", "value"} | event_fields
    assert (event["value"], len(page)) == ('not "base64"', page_fields)


def test_json_format_replaces_the_xdr(chain, rpc):
    chain.emit(A, [SWAP], ONE)
    chain.close()
    [event] = rpc(startLedger=1000, xdrFormat="json")["events"]
    assert (event["topicJson"], event["valueJson"], "value" in event) == ([{"symbol": "swap"}], {"u32": 1}, False)
    chain.emit(A, [], b"junk")
    chain.close()
    assert rpc(startLedger=1000, xdrFormat="json")[0] == -32603


def test_scan_limit_refuses_wide_scans_only(chain, simulator, rpc):
    chain.close(500)
    simulator.scan_limit = 100
    assert rpc(startLedger=1000, endLedger=1101) == (-32001, "[-32001] request exceeded processing limit threshold")
    assert rpc(startLedger=1000, endLedger=1100)["cursor"] == end_of(1099)
    assert rpc(startLedger=1401)["cursor"] == end_of(1500)


def test_nodes_answer_in_turn_and_the_slower_refuses_a_good_cursor(chain, simulator, rpc):
    chain.close(20)
    simulator.nodes = [Node(), Node(lag=6, retention=5)]
    cursor = rpc(startLedger=1000)["cursor"]
    assert rpc(pagination={"cursor": cursor}) == (-32600, "startLedger must be within the ledger range: 1010 - 1014")
    assert rpc(pagination={"cursor": cursor})["latestLedger"] == 1020


def test_a_stalled_node_is_unhealthy_but_still_serves_events(chain, simulator, rpc):
    simulator.nodes = [Node(stalled_at=1001)]
    chain.close(10)
    assert rpc("getHealth") == (-32603, "[-32603] latency (45s) since last known ledger closed is too high (>30s)")
    assert rpc(startLedger=1000)["latestLedger"] == 1001
