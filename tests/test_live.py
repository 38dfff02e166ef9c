"""A smoke test for a real node, which runs only when LIVE_RPC_URL names one."""

import os

import pytest
from stellar_sdk import SorobanServer

from ledgerfold.indexer.simulator import TokenHistory
from tests.processes import Commands

LEDGERS, EVENTS = 5, 200


def smoke(url, database_url):
    """Returns how many events it compared."""
    settings = {"START_LOOKBACK_LEDGERS": LEDGERS, "RATE_LIMIT_MAX": 10**6}
    with Commands(DATABASE_URL=database_url, SOROBAN_RPC_URL=url, **settings) as ledgerfold:
        running = ledgerfold.start("run", "--watch", "all=token")
        [first] = running.until(lambda: (ledgerfold.get("/api/v1/events", limit=1) or {}).get("items"))
        with SorobanServer(url) as sdk:
            theirs = sdk.get_events(first["ledger"], limit=EVENTS).events
        running.until(lambda: ledgerfold.get("/ready", minLedger=theirs[-1].ledger))
        ours = ledgerfold.get("/api/v1/events", limit=len(theirs))["items"]
        assert [
            (each["id"], each["txHash"], each["topicsXdr"], each["valueXdr"], each["decodeError"]) for each in ours
        ] == [(each.id, each.transaction_hash, each.topic, each.value, None) for each in theirs]
        assert running.stop() == 0
        verified = ledgerfold.run("verify", "--only", "log", "--only", "models")
        assert verified.code == 0, verified.stdout + verified.stderr
    return len(ours)


@pytest.mark.live
@pytest.mark.skipif(not os.environ.get("LIVE_RPC_URL"), reason="LIVE_RPC_URL names no node")
def test_a_live_node_is_indexed_as_the_sdk_reads_it(database_url):
    assert smoke(os.environ["LIVE_RPC_URL"], database_url) > 0


@pytest.mark.parametrize("chain", [TokenHistory(transfers=600, accounts=10, per_ledger=60).chain()], ids=[""])
def test_the_simulator_passes_the_smoke_test(node, database_url):
    assert smoke(node.url, database_url) == EVENTS
