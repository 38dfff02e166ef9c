import httpx
import pytest

from ledgerfold.indexer.simulator import Chain, Fault, Simulator, xdr
from ledgerfold.schema.errors import LedgerfoldError

HEALTH = {"jsonrpc": "2.0", "id": 1, "method": "getHealth"}


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (Fault.SCAN_LIMIT, -32001),
        (Fault.QUEUE_FULL, -32098),
        (Fault.CRASH, -32003),
        (Fault.DATABASE, -32600),
        (Fault.EMPTY_DATABASE, -32603),
        (Fault.UNHEALTHY, -32603),
    ],
)
def test_an_rpc_fault_strikes_its_method_as_often_as_asked(simulator, rpc, fault, code):
    simulator.fail(fault, times=2)
    assert rpc("getHealth")["status"] == "healthy"
    assert [rpc(startLedger=1000)[0] for _ in range(2)] == [code, code]
    assert rpc(startLedger=1000)["events"] == []


@pytest.mark.parametrize(
    ("fault", "status", "opening", "retry_after"),
    [
        (Fault.UNAVAILABLE, 503, "", None),
        (Fault.GATEWAY_TIMEOUT, 504, "", None),
        (Fault.RATE_LIMIT, 429, "<", None),
        (Fault.RATE_LIMIT_RETRY_AFTER, 429, "{", "1"),
        (Fault.HTML, 200, "<", None),
    ],
)
def test_http_faults(simulator, post, fault, status, opening, retry_after):
    simulator.fail(fault, method=None)
    reply = post("getHealth")
    assert (reply.status_code, reply.text[:1], reply.headers.get("Retry-After")) == (status, opening, retry_after)


@pytest.mark.parametrize(("fault", "symptom"), [(Fault.CUT, "complete message"), (Fault.DISCONNECT, "disconnected")])
def test_connections_are_cut(simulator, post, rpc, fault, symptom):
    simulator.fail(fault)
    with pytest.raises(httpx.RemoteProtocolError, match=symptom):
        post(startLedger=1000)
    assert rpc(startLedger=1000)["events"] == []


def test_a_hang_holds_up_no_other_call(http, simulator, rpc):
    simulator.fail(Fault.HANG, method="getHealth")
    with pytest.raises(httpx.ReadTimeout):
        http.post(simulator.url, json=HEALTH, timeout=httpx.Timeout(10, read=0.2))
    assert rpc("getHealth")["status"] == "healthy"


def test_an_oversized_reply_is_valid_and_declares_no_length(simulator, post):
    simulator.oversized_bytes = 3_000_000
    simulator.fail(Fault.OVERSIZED)
    reply = post(startLedger=1000)
    assert len(reply.content) > 3_000_000
    assert (reply.json()["result"]["events"], reply.headers.get("Content-Length")) == ([], None)


def test_it_stops_under_a_client_that_never_reads_and_comes_back_on_its_port(http):
    simulator = Simulator(Chain())
    with simulator:
        url = simulator.url
        simulator.fail(Fault.OVERSIZED, method=None)
        unread = http.send(http.build_request("POST", url, json=HEALTH), stream=True)
    with pytest.raises(httpx.TransportError):
        unread.read()
    with pytest.raises(httpx.ConnectError):
        http.post(url, json=HEALTH)
    with simulator:
        assert http.post(url, json=HEALTH).json()["result"]["latestLedger"] == 1000


def test_a_page_is_repeated(chain, simulator, rpc):
    chain.emit(xdr.contract(1), [], xdr.void())
    chain.close()
    page = rpc(startLedger=1000)
    simulator.fail(Fault.REPEAT)
    assert rpc(pagination={"cursor": page["cursor"]}) == page
    assert rpc(pagination={"cursor": page["cursor"]})["events"] == []


def test_required_headers_are_enforced_and_calls_recorded(http, simulator):
    simulator.required_headers = {"X-Key": "k"}
    assert http.post(simulator.url, json=HEALTH).status_code == 401
    assert http.post(simulator.url + "/v1/key", json=HEALTH, headers={"x-key": "k"}).status_code == 200
    last = simulator.requests[-1]
    assert (last.method, last.path, last.headers["X-Key"]) == ("getHealth", "/v1/key", "k")


def test_transport_mistakes_get_the_real_answers(http, simulator, post, rpc):
    as_json = {"Content-Type": "application/json"}
    assert http.get(simulator.url).status_code == 405
    assert http.post(simulator.url, content="{}").status_code == 415
    assert post(padding="x" * 600_000).status_code == 500
    assert http.post(simulator.url, content="{", headers=as_json).json()["error"]["code"] == -32700
    assert rpc("getNothing") == (-32601, "method not found")


def test_a_taken_port_and_a_mistyped_method_are_named(chain, simulator):
    with pytest.raises(LedgerfoldError, match=f"port {simulator.port}"), Simulator(chain, port=simulator.port):
        pass
    with pytest.raises(LedgerfoldError, match="getEvent'"):
        simulator.fail(Fault.CRASH, method="getEvent")


def test_a_page_is_redelivered_only_to_a_request_that_goes_on_from_it(chain, simulator, rpc):
    first, second, _ = (chain.emit(xdr.contract(1), [], xdr.void()) for _ in range(3))
    chain.close()
    page = rpc(pagination={"cursor": first, "limit": 1})
    simulator.fail(Fault.REDELIVER)
    assert rpc(pagination={"cursor": second}) == page
    later = rpc(pagination={"cursor": second})
    simulator.fail(Fault.REDELIVER)
    assert rpc(pagination={"cursor": first, "limit": 1}) == page != later
