from hashlib import sha256

import pytest
from stellar_sdk import Account, Address, SorobanServer, TransactionBuilder, scval
from stellar_sdk import xdr as sdk

from ledgerfold.indexer.simulator import TESTNET, ContractError, Node, xdr

A, B = xdr.contract(1), xdr.contract(2)


@pytest.fixture
def client(simulator):
    with SorobanServer(simulator.url) as client:
        yield client


def hashes(rpc, start):
    return [ledger["hash"] for ledger in rpc("getLedgers", startLedger=start)["ledgers"]]


def test_the_sdk_reads_events_health_and_network(chain, client):
    emitted = chain.emit(A, [xdr.symbol("hello")], xdr.i128(-5))
    chain.close(3)
    [event] = client.get_events(1000).events
    assert (event.id, event.contract_id, scval.to_native(event.value)) == (emitted, A, -5)
    assert event.ledger_close_at.timestamp() == client.get_ledgers(1001, limit=1).ledgers[0].ledger_close_time
    assert (client.get_health().latest_ledger, client.get_network().passphrase) == (1003, TESTNET)


def test_headers_chain_in_both_encodings(chain, client):
    chain.close(100_000)
    ledgers = client.get_ledgers(100_990).ledgers
    entries = [sdk.LedgerHeaderHistoryEntry.from_xdr(ledger.header_xdr) for ledger in ledgers]
    assert [entry.header.ledger_seq.uint32 for entry in entries] == list(range(100_990, 101_001))
    assert [sha256(entry.header.to_xdr_bytes()).hexdigest() for entry in entries] == [each.hash for each in ledgers]
    assert [entry.header.previous_ledger_hash for entry in entries[1:]] == [entry.hash for entry in entries[:-1]]
    latest = client.get_latest_ledger()
    assert (latest.id, latest.header_xdr) == (ledgers[-1].hash, entries[-1].header.to_xdr())
    assert sdk.LedgerCloseMeta.from_xdr(latest.metadata_xdr).v0.ledger_header == entries[-1]


def test_ledgers_are_heavy_and_the_bytes_are_counted(simulator, post):
    simulator.metadata_bytes = 1_000_000
    assert len(post("getLedgers", startLedger=1000).content) == simulator.bytes_sent > 1_300_000


def test_close_times_are_strings_or_numbers_by_method(rpc):
    replies = [rpc(startLedger=1000), rpc("getHealth"), rpc("getLedgers", startLedger=1000)]
    assert [reply["latestLedgerCloseTime"] for reply in replies] == ["1767225600", "1767225600", 1767225600]


def test_get_ledgers_has_its_own_errors_and_an_archive_reaches_back(chain, simulator, rpc):
    chain.retention = 10
    chain.close(100)
    bounds = "must be between the oldest ledger: 1091 and the latest ledger: 1100 for this rpc instance"
    assert rpc("getLedgers", startLedger=1000) == (-32600, f"start ledger (1000) {bounds}")
    assert rpc("getLedgers", pagination={"cursor": "1100"}) == (-32602, f"cursor ('1100') {bounds}")
    assert rpc("getLedgers", startLedger=1095, pagination={"limit": 201}) == (-32600, "limit must not exceed 200")
    both = rpc("getLedgers", startLedger=1095, pagination={"cursor": "1096"})
    assert both == (-32600, "startLedger (1095) and cursor (1096) cannot both be set")
    simulator.nodes = [Node(archive=True)]
    page = rpc("getLedgers", startLedger=1000)
    assert (len(page["ledgers"]), page["cursor"], page["oldestLedger"]) == (50, "1049", 1091)
    assert rpc(startLedger=1000)[0] == -32600


def test_a_reset_reuses_ids_with_new_hashes_and_later_times(chain, rpc):
    chain.emit(A, [], xdr.void())
    chain.close(5)
    [old], old_hashes, cursor = chain.events, hashes(rpc, 1000), rpc(startLedger=1000)["cursor"]
    chain.reset(first_ledger=1000)
    assert rpc(pagination={"cursor": cursor})[0] == -32600
    chain.emit(A, [], xdr.void())
    chain.close(9)
    [new] = chain.events
    assert (new["id"], rpc("getNetwork")["passphrase"]) == (old["id"], TESTNET)
    assert new["txHash"] != old["txHash"]
    assert new["ledgerClosedAt"] > old["ledgerClosedAt"]
    assert not set(old_hashes) & set(hashes(rpc, 1000))
    assert rpc(pagination={"cursor": cursor})["latestLedger"] == 1009


def test_a_fork_keeps_the_common_ledgers(chain, rpc):
    for _ in range(3):
        chain.emit(A, [], xdr.void())
        chain.close()
    old_events, old_hashes = chain.events, hashes(rpc, 1000)
    chain.fork(after=1001)
    chain.emit(B, [], xdr.void())
    chain.close(2)
    assert [old == new for old, new in zip(old_hashes, hashes(rpc, 1000), strict=True)] == [True, True, False, False]
    assert rpc(startLedger=1000, filters=[{"contractIds": [A]}])["events"] == old_events[:1]


def test_two_ledgers_may_share_a_close_time(chain, rpc):
    chain.close(at=1_800_000_000)
    chain.close(at=1_800_000_000)
    ledgers = rpc("getLedgers", startLedger=1001)["ledgers"]
    assert [ledger["ledgerCloseTime"] for ledger in ledgers] == ["1800000000"] * 2


def instance_key(contract):
    key = sdk.SCVal(sdk.SCValType.SCV_LEDGER_KEY_CONTRACT_INSTANCE)
    data = sdk.LedgerKeyContractData(Address(contract).to_xdr_sc_address(), key, sdk.ContractDataDurability.PERSISTENT)
    return sdk.LedgerKey(sdk.LedgerEntryType.CONTRACT_DATA, contract_data=data)


def test_entries_may_be_missing_archived_or_of_any_executable(chain, client):
    asset, missing, owner = xdr.contract(3), xdr.contract(4), xdr.contract(5)
    chain.state.deploy(A, b"\0asm one")
    chain.state.deploy_reference(B, b"\0asm two", owner=owner, tag="v2")
    chain.state.deploy_asset(asset).archived = True
    entries = client.get_ledger_entries([instance_key(each) for each in (A, missing, asset, B)]).entries
    kinds = [sdk.LedgerEntryData.from_xdr(each.xdr).contract_data.val.instance.executable.type for each in entries]
    assert (kinds, [each.live_until_ledger == 0 for each in entries]) == ([0, 1, 2], [False, True, False])
    assert (client.get_contract_wasm(A), client.get_contract_wasm(B)) == (b"\0asm one", b"\0asm two")


def test_bad_entry_keys_are_refused(rpc):
    ttl = sdk.LedgerKey(sdk.LedgerEntryType.TTL, ttl=sdk.LedgerKeyTtl(sdk.Hash(bytes(32)))).to_xdr()
    assert [rpc("getLedgerEntries", keys=keys) for keys in ([ttl] * 201, ["x"], [ttl])] == [
        (-32602, "key count (201) exceeds maximum supported (200)"),
        (-32602, "cannot unmarshal key value x at index 0"),
        (-32602, "ledger ttl entries cannot be queried directly"),
    ]


def test_a_simulated_call_returns_a_value_or_an_error_inside_the_result(chain, client, rpc):
    def balance(holder):
        if holder != xdr.address(B):
            raise ContractError(3)
        return xdr.i128(42)

    def call(holder):
        builder = TransactionBuilder(Account(xdr.account(1), 0), TESTNET).set_timeout(30)
        builder.append_invoke_contract_function_op(A, "balance", [scval.to_address(holder)])
        return client.simulate_transaction(builder.build())

    chain.state.define(A, "balance", balance)
    assert scval.to_native(call(B).results[0].xdr) == 42
    assert sdk.SorobanTransactionData.from_xdr(call(B).transaction_data).resource_fee.int64 == 0
    assert call(A).error == "HostError: Error(Contract, #3)"
    assert rpc("simulateTransaction", transaction="x")["error"] == "Could not unmarshal transaction"
