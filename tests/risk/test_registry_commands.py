"""The registry through the real command, reading the simulator."""

import asyncio
import json

import httpx
import msgspec
import pytest

from ledgerfold.indexer.simulator.markets import MarketActivity
from tests.processes import Commands
from tests.risk.observing import serving_webhook

ABSENT = ["blend", "yieldblox", "etherfuse", "kinetic"]  # built in, and not on this chain


@pytest.fixture
def ledgerfold(database_url, chain, node):
    servers = {"RISK_RPC_URL": node.url, "STENION_HORIZON_URL": node.url, "RISK_REQUESTS_PER_SECOND": 0}
    with Commands(DATABASE_URL=database_url, CRON_SECRET="sesame", **servers) as commands:
        market = msgspec.to_builtins(MarketActivity(chain).targets[0])
        lines = [f"{key} = {json.dumps(market[key])}" for key in ("id", "name", "adapter", "contractId")]
        (commands.folder / "ledgerfold.toml").write_text("\n".join(["[[markets]]", *lines]))
        yield commands


def test_registry_runs_with_no_contract_to_watch_once_or_on_request(ledgerfold):
    once = ledgerfold.run("risk", "run", "--once")
    assert once.code == 0, once.stderr
    results = json.loads(once.stdout)["results"]
    assert [(each["id"], each["status"]) for each in results] == [
        *((each, "failed") for each in ABSENT),
        ("harbor", "ok"),
    ]

    running = ledgerfold.start("run")

    def trigger():
        url, headers = f"{ledgerfold.url}/api/cron/run-indexer", {"Authorization": "Bearer sesame"}
        response = httpx.post(url, headers=headers, timeout=60, trust_env=False)
        return response.is_success and response.json()

    running.until(lambda: ledgerfold.get("/api/v1/protocol/harbor"))
    report = running.until(trigger)
    assert (report["triggered"], report["ok"], report["failed"]) == (True, 1, 4)
    history = running.until(lambda: (runs := ledgerfold.get("/api/v1/protocol/harbor")["history"])[1:] and runs)
    assert [each["safetyScore"] for each in history] == [
        each[-1]["safetyScore"] for each in (report["results"], results)
    ]
    assert running.stop() == 0
    assert {line["action"] for line in running.log if line["level"] != "info"} <= {"run_failed", "no_cycle"}


def test_status_shows_a_registry_that_runs_alone(ledgerfold):
    running = ledgerfold.start("risk", "run")
    report = running.until(lambda: "version 1" in (shown := ledgerfold.run("status").stdout) and shown)
    assert all(words in report for words in ("Worker   running", "markets", "No problems.")), report
    assert running.stop() == 0


async def test_alert_test_reaches_the_webhook_unless_it_is_a_dry_run():
    async with serving_webhook() as webhook:
        with Commands(RISK_ALERT_WEBHOOK_URL=webhook.url) as ledgerfold:
            dry, sent = await asyncio.gather(
                asyncio.to_thread(ledgerfold.run, "risk", "alert-test", "--dry-run"),
                asyncio.to_thread(ledgerfold.run, "risk", "alert-test"),
            )
            assert (json.loads(dry.stdout)["alerts"][0]["consecutiveFailures"], sent.code) == (4, 0)
    assert webhook.posts == [[("alert-test", "failing")]]
