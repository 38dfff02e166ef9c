import httpx
import pytest

from ledgerfold.indexer.simulator import Chain, Simulator


@pytest.fixture(scope="session")
def http():
    with httpx.Client(trust_env=False) as client:
        yield client


@pytest.fixture
def chain():
    return Chain()


@pytest.fixture
def simulator(chain):
    with Simulator(chain, metadata_bytes=64) as simulator:
        yield simulator


@pytest.fixture
def post(http, simulator):
    def post(method="getEvents", **params):
        return http.post(simulator.url, json={"jsonrpc": "2.0", "id": 7, "method": method, "params": params})

    return post


@pytest.fixture
def rpc(post):
    """A call's result, or its error as (code, message)."""

    def rpc(method="getEvents", **params):
        response = post(method, **params)
        reply = response.json()
        assert (response.status_code, reply["id"]) == (200, 7)
        return reply["result"] if "result" in reply else (reply["error"]["code"], reply["error"]["message"])

    return rpc


@pytest.fixture
def read_all(rpc):
    def read_all(start, limit, filters=None):
        page = rpc(startLedger=start, filters=filters, pagination={"limit": limit})
        events = page["events"]
        while page["cursor"] != f"{(page['latestLedger'] + 1 << 32) - 1:019}-4294967295":
            page = rpc(filters=filters, pagination={"limit": limit, "cursor": page["cursor"]})
            events += page["events"]
        return events

    return read_all
