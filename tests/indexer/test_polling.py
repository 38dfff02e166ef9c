import asyncio
import base64

import pytest

from ledgerfold.indexer import poller
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.poller import Poller
from ledgerfold.indexer.simulator import Fault, Node, xdr
from ledgerfold.indexer.simulator.ledger import Stage
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.events import to_base64
from ledgerfold.indexer.stellar.position import end_of
from ledgerfold.indexer.stellar.rpc import Rpc
from ledgerfold.schema.backoff import Backoff
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.tasks import background
from tests.indexer.helpers import A, B, alarms, emit, index, pages_asked, seen, watch
from tests.indexing import until


@pytest.mark.parametrize("limit", [1, 7, 10_000])
async def test_each_event_is_logged_once_at_any_page_size(chain, node, indexer, limit):
    ids = emit(chain, A, each=5, ledgers=3)
    emit(chain, B)
    indexer.configure(page_limit=limit)
    assert await index(indexer, A) == ids
    assert max(page["pagination"]["limit"] for page in pages_asked(node)) == limit


async def test_a_nodes_lower_limit_is_adopted_without_a_failure(chain, node, indexer, logs):
    node.max_limit = 4
    ids = emit(chain, A, each=10)
    assert await index(indexer, A) == ids
    assert [page["pagination"]["limit"] for page in pages_asked(node)[:2]] == [10_000, 4]
    assert alarms(logs) == []


async def test_empty_pages_far_from_the_tip_are_followed(chain, indexer):
    chain.close(35_000)
    ids = emit(chain, A)
    indexer.configure(interval=3600)  # so it must get there in one round
    assert await index(indexer, A) == ids


async def test_a_scan_that_is_too_slow_is_narrowed(chain, node, indexer):
    node.scan_limit = 2000
    ids = emit(chain, A, each=5)
    chain.close(50_000)
    ids += emit(chain, A, each=5)
    indexer.configure(page_limit=12)
    assert await index(indexer, A) == ids


async def test_a_quiet_contracts_cursor_does_not_age_out(chain, indexer):
    chain.retention = 50
    ids = emit(chain, A)
    for _ in range(3):
        await index(indexer, A)
        chain.close(40)
    ids += emit(chain, A)
    assert await index(indexer, A) == ids
    assert [stretch.kind for stretch in (await indexer.coverage()).watches[A].stretches] == ["scanned"]


@pytest.mark.parametrize("scan_limit", [None, 100])
async def test_a_restart_in_the_middle_of_a_ledger_loses_nothing(chain, node, indexer, monkeypatch, scan_limit):
    ids = emit(chain, A, each=9)
    chain.close(300)
    indexer.configure(page_limit=4)
    await watch(indexer, A)
    with monkeypatch.context() as patch:
        patch.setattr("ledgerfold.indexer.continuity.Continuity.anchor", lambda *_: asyncio.Event().wait())
        assert (await seen(indexer, lambda coverage: coverage.of(A))).through == ids[3]
    node.scan_limit = scan_limit
    indexer.configure(page_limit=10_000)
    assert await index(indexer, A) == ids


async def test_waiting_at_the_tip_is_quiet_and_cheap(chain, node, indexer, logs):
    emit(chain, A)
    await watch(indexer, A)
    indexer.start()
    await until(lambda: node.calls["getEvents"] > 15)
    assert pages_asked(node)[-1]["pagination"]["cursor"] == end_of(chain.latest)
    assert alarms(logs) == []
    assert node.calls["getLatestLedger"] == 0
    assert 1 <= node.calls["getLedgers"] <= 2
    assert all(each.params["pagination"] == {"limit": 1} for each in node.requests if each.method == "getLedgers")


async def test_every_shape_of_event_is_logged_as_received(chain, node, indexer):
    chain.charge_fee(A, xdr.account(1), 100)
    chain.emit(A, [xdr.string("swap")], xdr.struct(amount=xdr.i128(1)))
    chain.emit(A, [], xdr.void(), same_operation=True)
    chain.charge_fee(A, xdr.account(1), -5, stage=Stage.AFTER_ALL)
    chain.charge_fee(A, xdr.account(2), 100, successful=False)
    chain.emit(A, [xdr.symbol("executable_update")] * 6, xdr.vec(), type="system")
    chain.emit(A, [xdr.string(b"\0\xff")], xdr.string(b"\0"))
    chain.emit(A, [b"\0\0\0\x63"], b"\0\0\0\x12\0")
    chain.emit(A, ["not base64!"], "nor \0 this")
    chain.emit(A, ["é"], "AAA")
    chain.close()
    indexer.configure(page_limit=3)
    await index(indexer, A)
    assert [
        (e.id, e.tx_hash, e.type, e.successful, [to_base64(topic) for topic in e.topics], to_base64(e.value))
        for e in await indexer.logged()
    ] == [
        (e["id"], e["txHash"], e["type"], e["inSuccessfulContractCall"], e.get("topic", []), e["value"])
        for e in chain.events
    ]
    assert all(page["filters"] == [{"contractIds": [A]}] for page in pages_asked(node))


@pytest.mark.parametrize("version", [22, 22.1, 29])
async def test_other_releases_of_the_rpc_are_followed(chain, node, indexer, version):
    node.version = version
    ids = emit(chain, A, each=2, ledgers=2)
    indexer.configure(page_limit=3)
    assert await index(indexer, A) == ids


async def test_a_release_that_is_too_old_is_named(node, indexer):
    node.version = 21.5
    await watch(indexer, A)
    assert "22 or later" in await seen(indexer, lambda coverage: coverage.watches[A].error)


async def test_no_fault_on_any_method_loses_or_repeats_an_event(chain, node, indexer, logs):
    ids = emit(chain, A)
    await watch(indexer, A)
    indexer.configure(page_limit=8)
    node.oversized_bytes = 2**20
    async with Rpc(indexer.endpoint, timeout=0.3, max_reply_bytes=2**19) as rpc:
        for fault in Fault:
            ids += emit(chain, A, each=3)
            for method in ("getNetwork", "getLedgers", "getEvents", "getEvents"):
                node.fail(fault, method=method)
            async with background(Poller(Log(indexer.database), rpc, indexer.settings).run()) as polling:
                await until(lambda: polling.done() or not node.faults_pending)
                await until(lambda: polling.done() or indexer.is_caught_up())
                assert not polling.done(), polling.exception()
            assert await indexer.logged_ids() == ids, fault
    assert "error" not in {line["log_level"] for line in logs}


async def test_retries_back_off_with_jitter_and_honour_retry_after(chain, node, indexer, monkeypatch):
    delays = []

    async def note(self, at_least=0):
        delays.append(self.delay(at_least))

    monkeypatch.setattr(poller, "Backoff", type("Noting", (Backoff,), {"wait": note}))
    monkeypatch.setattr("ledgerfold.indexer.upstream.Upstream._pause", lambda _: asyncio.sleep(0))
    indexer.configure(max_backoff=1.6)
    node.retry_after = 90
    node.fail(Fault.RATE_LIMIT, times=5)
    node.fail(Fault.RATE_LIMIT_RETRY_AFTER)
    await index(indexer, A)
    bounds = [(0.1, 0.2), (0.2, 0.4), (0.4, 0.8), (0.8, 1.6), (0.8, 1.6), (90.8, 91.6)]
    assert all(low <= delay <= high for delay, (low, high) in zip(delays, bounds, strict=True))
    assert delays[3] != delays[4]


async def test_headers_go_with_every_call(chain, node, indexer):
    node.required_headers = {"X-Api-Key": "open-sesame"}
    indexer.endpoint = Endpoint(node.url, node.required_headers)
    ids = emit(chain, A)
    assert await index(indexer, A) == ids
    assert {request.headers["X-Api-Key"] for request in node.requests} == {"open-sesame"}


async def test_an_unreachable_node_shows_until_it_is_back(chain, node, indexer):
    ids = emit(chain, A)
    await watch(indexer, A)
    node.__exit__()
    try:
        indexer.start()
        assert f"{node.url} is unreachable" in await seen(indexer, lambda coverage: coverage.watches[A].error)
    finally:
        node.__enter__()
    assert await index(indexer, A) == ids
    assert (await indexer.coverage()).watches[A].error is None


async def test_a_stalled_node_shows(chain, node, indexer, monkeypatch):
    monkeypatch.setattr(poller, "_QUIET_FOR", 0)
    await index(indexer, A)
    node.nodes = [Node(stalled_at=chain.latest)]
    chain.close(20)
    assert "latency" in await seen(indexer, lambda coverage: coverage.watches[A].error)


async def test_no_key_reaches_a_log_line_or_the_database(chain, node, indexer, logs):
    indexer.endpoint = Endpoint(node.url.replace("//", "//me:SECRET1@") + "/SECRET2?key=SECRET3", {"X-Key": "SECRET4"})
    emit(chain, A)
    await watch(indexer, A)
    for fault in (Fault.DISCONNECT, Fault.CUT, Fault.HTML, Fault.RATE_LIMIT, Fault.CRASH):
        node.fail(fault)
    error = await seen(indexer, lambda coverage: coverage.watches[A].error)
    await indexer.catch_up()
    assert node.requests[0].path == "/SECRET2?key=SECRET3"
    assert await indexer.database.rows("select source from ledgerfold.pages") == [(node.url,)]
    assert alarms(logs)
    assert "SECRET" not in f"{logs} {error}"
    assert base64.b64encode(b"me:SECRET1").decode() not in f"{logs} {error}"


async def test_a_node_of_another_network_than_the_setting_is_refused(chain, indexer):
    emit(chain, A)
    indexer.configure(passphrase="Another network")
    with pytest.raises(LedgerfoldError, match="NETWORK_PASSPHRASE is 'Another network'"):
        await index(indexer, A)
    assert await indexer.logged_ids() == []
    assert (await indexer.coverage()).passphrase is None


async def test_a_node_of_another_network_than_the_database_is_refused(chain, indexer):
    await index(indexer, A)
    chain.passphrase = "Another network"
    emit(chain, A)
    with pytest.raises(LedgerfoldError, match="'Another network', but this database holds 'Test SDF"):
        await indexer.catch_up()
    assert await indexer.logged_ids() == []


async def test_two_pollers_at_once_log_each_event_once(chain, indexer, logs):
    ids = emit(chain, A, each=5, ledgers=8)
    await watch(indexer, A)
    indexer.configure(page_limit=3)
    async with Rpc(indexer.endpoint) as rpc:
        one, other = (Poller(Log(indexer.database), rpc, indexer.settings) for _ in range(2))
        async with background(one.run()), background(other.run()):
            await until(indexer.is_caught_up)
    assert await indexer.logged_ids() == ids
    assert "fenced" in {line.get("action") for line in logs}


async def test_dropped_database_connections_lose_nothing(chain, indexer):
    ids = emit(chain, A, each=10, ledgers=4)
    indexer.configure(page_limit=2)
    await watch(indexer, A)
    async with await indexer.database.connect() as connection:
        indexer.start()
        await until(indexer.logged_ids)
        await connection.execute(
            """select pg_terminate_backend(pid, 5000) from pg_stat_activity
               where datname = current_database() and application_name like 'worker %'"""
        )
        ids += emit(chain, A)

        async def all_logged():
            return (await connection.execute("select from ledgerfold.log")).rowcount == len(ids)

        await indexer.run_until(all_logged)
    assert await indexer.logged_ids() == ids
