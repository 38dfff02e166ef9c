import asyncio
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from ledgerfold.api import backend
from ledgerfold.api.console.manual import document
from ledgerfold.indexer.markets import observations, roster
from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel.risk.handlers import risk
from ledgerfold.readmodel.status import read_status
from ledgerfold.readmodel.worker import fold_observations
from ledgerfold.schema.errors import LedgerfoldError
from tests.api.serving import TOKEN, serving, transfer
from tests.monitoring.scraping import Scrape
from tests.readmodel.nursery import FACTORY, nursery, say
from tests.readmodel.tally import CONTRACT, emit, tally
from tests.readmodel.test_rebuilding import doubled
from tests.risk.logged import TARGETS, failed, observed

DOCS = Path(__file__).parents[2] / "docs"
PAGE, ALERTS = (DOCS / "monitoring.md").read_text(), DOCS / "alerts.yml"
RULES = {rule["alert"]: rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]}
NAME = re.compile(r"\b(?:ledgerfold|ourdao|external_source)_\w+")

needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus's promtool is not on PATH")


@pytest.fixture
async def metrics(database, database_url):
    async with serving(database_url) as api:
        await api.until_migrated()

        async def metrics():
            return Scrape((await api.get("/metrics")).text)

        yield metrics


@pytest.fixture
async def indexed(chain, indexer):
    transfer(chain)
    chain.close()
    await indexer.watch({TOKEN: ["token"]})
    await indexer.catch_up()
    await indexer.stop()


def promtool(*arguments, given=None):
    ran = subprocess.run(["promtool", *arguments], input=given, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


async def test_the_page_lists_every_metric_with_its_labels_and_the_rules_use_no_other(indexed, metrics):
    found = await metrics()
    published = set(re.findall(r"^# TYPE (\w+)", found.text, re.MULTILINE))
    rows = (line.split("|")[1:3] for line in PAGE.splitlines() if line.startswith("|"))
    listed = {name: set(re.findall(r"\w+", labels)) for names, labels in rows for name in NAME.findall(names)}
    assert set(listed) == set(NAME.findall(PAGE)) == published
    assert set(NAME.findall(ALERTS.read_text())) <= published
    for each in found.samples:
        assert set(each.labels) - {"le"} == listed[re.sub("_(bucket|sum|count)$", "", each.name)]


def test_every_rule_is_on_the_page_and_links_to_a_section_of_the_manual():
    assert re.findall(r"^\| `(Ledgerfold\w+)`", PAGE, re.MULTILINE) == list(RULES)
    for rule in RULES.values():
        page, section = rule["annotations"]["runbook_url"].removeprefix("/docs/").split("#")
        assert section in document(f"{page}.md").sections


async def test_the_lag_in_seconds_adds_unfolded_ledgers_to_the_time_since_the_last_poll(database, indexed, metrics):
    await database.rows(
        "update ledgerfold.watches set latest_ledger = latest_ledger + 7, polled_at = now() - interval '1 hour'"
    )
    found = await metrics()
    assert found.total("poll_age_seconds") >= 3600
    assert found.total("lag_seconds") == 7 * 5 + found.total("poll_age_seconds")


async def test_a_thousand_children_add_few_series_even_when_all_are_failing(chain, database, indexer, metrics):
    indexer.projections = [nursery()]
    await indexer.watch({FACTORY: ["nursery"]})
    for number in range(1000):
        say(chain, FACTORY, "new", xdr.contract(100 + number))
    chain.close()
    await indexer.catch_up()
    await indexer.stop()

    def contracts(found):
        return {each.labels["contract"] for each in found.samples if "contract" in each.labels}

    found = await metrics()
    assert (contracts(found), found.total("events_folded_total")) == ({FACTORY}, 1000)
    await database.rows("update ledgerfold.watches set error = 'The RPC is away.'")
    assert len(contracts(await metrics())) == 11


@pytest.mark.parametrize("remedy", ["reindex", "the old code"])
async def test_a_projection_that_stopped_on_changed_code_shows_as_halted(chain, database, indexer, metrics, remedy):
    async def error():
        return (await read_status(database)).projections[0].error

    async def mended():
        return await error() is None

    indexer.projections = [tally()]
    await indexer.watch({CONTRACT: ["tally"]})
    emit(chain, "a")
    chain.close()
    await indexer.catch_up()
    await indexer.stop()
    indexer.projections = [tally(handler=doubled)]
    with pytest.raises(LedgerfoldError) as stopped:
        await indexer.run_until(lambda: False)
    assert (await error(), (await metrics()).total("projection_halted")) == (str(stopped.value), 1)
    if remedy == "reindex":
        await indexer.reindex()
    else:
        indexer.projections = [tally()]
        await indexer.run_until(mended)
    assert (await error(), (await metrics()).total("projection_halted")) == (None, 0)


async def test_a_market_is_stale_when_its_last_success_is_old_or_it_has_none(database, metrics):
    fresh, old, never = markets = list(TARGETS)[:3]
    earlier = datetime.now(UTC) - timedelta(hours=1)
    async with database.transaction() as connection:
        await roster.record(connection, [TARGETS[each] for each in markets])
        await observations.append(connection, observed(old, at=earlier), observed(fresh), failed(fresh))
    await fold_observations(database, risk)
    found = await metrics()
    assert [found.total("market_stale", market=each) for each in (fresh, old, never)] == [0, 1, 1]
    assert [found.total("market_failing", market=each) for each in (fresh, old, never)] == [1, 0, 0]
    assert found.total("market_age_seconds", market=fresh) < 3600 <= found.total("market_age_seconds", market=old)


@pytest.mark.services
@needs_promtool
async def test_promtool_finds_no_fault_in_the_metrics(indexed, metrics):
    promtool("check", "metrics", given=(await metrics()).text)


# Each series in health, with its labels.
HEALTHY = {
    "database_up": ("", 1),
    "worker_alive": ("", 1),
    "reorg_halted": ("", 0),
    "gaps": ('contract="C",state="open"', 0),
    "projection_halted": ('projection="P"', 0),
    "lag_seconds": ('contract="C"', 6),
    "poll_failing": ('contract="C"', 0),
    "quarantined_events": ('projection="P",contract="C"', 0),
    "failed_checks": ('projection="P",contract="C",check="K"', 0),
    "webhook_failing": ('webhook="W"', 0),
    "market_stale": ('market="M"', 0),
}
# What goes wrong, and the labels of each alert that it raises.
TROUBLES = {
    "LedgerfoldNotScraped": (dict.fromkeys(HEALTHY, "_"), [{}]),
    "LedgerfoldDatabaseDown": (dict.fromkeys(HEALTHY, "_") | {"database_up": 0}, [{"instance": n} for n in "ab"]),
    "LedgerfoldNoWorker": ({"worker_alive": 0}, [{}]),
    "LedgerfoldReorg": ({"reorg_halted": 1}, [{}]),
    "LedgerfoldGap": ({"gaps": 1, "poll_failing": 1}, [{"contract": "C"}]),
    "LedgerfoldProjectionHalted": ({"projection_halted": 1}, [{"projection": "P"}]),
    "LedgerfoldBehind": ({"lag_seconds": 121}, [{"contract": "C"}]),
    "LedgerfoldPollFailing": ({"poll_failing": 1}, [{}]),
    "LedgerfoldQuarantine": ({"quarantined_events": 2}, [{"projection": "P"}]),
    "LedgerfoldCheckFailed": ({"failed_checks": 1}, [{"projection": "P", "check": "K"}]),
    "LedgerfoldWebhookFailing": ({"webhook_failing": 1}, [{"webhook": "W"}]),
    "LedgerfoldMarketStale": ({"market_stale": 1}, [{"market": "M"}]),
}


@pytest.mark.services
@needs_promtool
def test_each_trouble_raises_its_own_alert_once_for_two_copies_and_health_raises_none(tmp_path):
    def case(alert, wrong, raised):
        series = [
            {
                "series": f'ledgerfold_{name}{{instance="{copy}",{labels}}}',
                "values": " ".join(map(str, [well] * 20 + [wrong.get(name, well)] * 21)),
            }
            for name, (labels, well) in HEALTHY.items()
            for copy in "ab"
        ]
        always = {"__name__": "ALERTS", "alertname": alert, "alertstate": "firing", **RULES[alert]["labels"]}
        texts = [",".join(f'{name}="{value}"' for name, value in (always | each).items()) for each in raised]
        firing = [{"labels": f"{{{text}}}", "value": 1} for text in texts]
        checks = [
            {"expr": "ALERTS", "eval_time": at, "exp_samples": seen} for at, seen in (("19m", []), ("40m", firing))
        ]
        return {"name": alert, "interval": "1m", "input_series": series, "promql_expr_test": checks}

    tests = {"rule_files": [str(ALERTS)], "tests": [case(alert, *TROUBLES[alert]) for alert in RULES]}
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(tests))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "tests.yml")


async def test_scrapes_that_arrive_together_do_not_each_take_a_connection(database, database_url, monkeypatch):
    reading, at_once = [], []

    async def slow_markets(registry):
        reading.append(registry)
        at_once.append(len(reading))
        await asyncio.sleep(0.05)
        reading.pop()
        return []

    monkeypatch.setattr(backend, "markets", slow_markets)
    async with serving(database_url) as api:
        assert await asyncio.gather(*(api.metric("database_up") for _ in range(10))) == [1] * 10
    assert set(at_once) == {1}
