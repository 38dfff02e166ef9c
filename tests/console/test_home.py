import html
import json
import re

import pytest
from psycopg.conninfo import make_conninfo

from ledgerfold.api import trend
from ledgerfold.indexer import throughput, watchlist
from ledgerfold.indexer.continuity import Reorg, halt
from ledgerfold.indexer.markets import observations, roster
from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel import builds
from ledgerfold.readmodel.risk.handlers import risk
from ledgerfold.readmodel.token import token
from ledgerfold.readmodel.worker import fold_observations
from ledgerfold.schema.leases import Lease
from tests.api.serving import TOKEN, serving, transfer
from tests.console.exploring import HOSTILE
from tests.indexing import until
from tests.risk.logged import TARGETS, observed


@pytest.fixture
async def api(database, database_url):
    async with serving(database_url) as client:
        await client.until_migrated()
        yield client


async def fold(indexer, events_by_ledger=(1,)):
    for events in events_by_ledger:
        for _ in range(events):
            transfer(indexer.chain)
        indexer.chain.close()
    await indexer.watch({TOKEN: ["token"]})
    await indexer.catch_up()


async def home(api):
    response = await api.get("/")
    assert (response.status_code, response.headers["content-type"]) == (200, "text/html; charset=utf-8")
    return response.text


def commands(page):
    return re.findall(r'data-copy="(ledgerfold [^"]*)"', page)


def charts(page):
    specs = [json.loads(html.unescape(each)) for each in re.findall(r'data-chart="([^"]*)"', page)]
    return {series["label"]: series["values"] for spec in specs for series in spec["series"]}


async def test_an_empty_deployment_says_what_to_do_and_lists_only_what_is_on(api):
    page = await home(api)
    assert commands(page) == ["ledgerfold run --watch C…=token"]
    assert re.findall(r">(\w+)</a>", re.search(r"<nav.*?</nav>", page, re.S)[0]) == ["Overview", "Events", "Models"]


async def test_each_halt_comes_with_its_commands_and_its_reason_stays_text(api, indexer, database):
    await fold(indexer)
    await builds.note_error(database, "token", HOSTILE)
    await halt(database, Reorg(5, HOSTILE))
    page = await home(api)
    assert commands(page)[-3:] == ["ledgerfold reorg recover", "ledgerfold reorg clear", "ledgerfold reindex token"]
    assert "Indexing has halted" in page
    assert (page.count(HOSTILE), page.count(html.escape(HOSTILE))) == (0, 2)


async def test_a_gap_is_drawn_to_scale_before_and_after_it_is_accepted(api, indexer, chain, database):
    indexer.configure(start_ledger=chain.oldest - 10)
    await indexer.watch({TOKEN: ["token"]})
    await indexer.run_until(lambda: api.metric("gaps", contract=TOKEN, state="open"))
    page = await home(api)
    assert f"ledgerfold gap accept {TOKEN}" in commands(page)
    assert 'class="missing"' in page
    await watchlist.accept_gaps(database)
    await fold(indexer)
    width = re.search(r'class="accepted" style="left: 0.0%; width: ([\d.]+)%', await home(api))[1]
    assert float(width) == pytest.approx(100 * 10 / (10 + chain.latest - chain.oldest + 1), abs=0.001)


async def test_a_long_list_is_cut_and_keeps_the_contract_in_trouble(api, indexer, database):
    *calm, failing = contracts = [xdr.contract(number) for number in range(60)]
    await indexer.watch({each: ["token"] for each in contracts})
    number = (await indexer.coverage()).watches[failing].id
    await database.rows("update ledgerfold.watches set error = 'refused' where contract = %s", [number])
    page = await home(api)
    assert re.findall(r'data-copy="(C\w{55})"', page) == [failing, *calm[:49], *calm[:49], failing]
    assert "50 of 60 contracts" in page


async def test_a_rebuild_shows_its_progress(api, indexer, database):
    await fold(indexer)
    await builds.create_build(database, token)
    assert f"building v{token.version}, 0%" in await Lease(database, "rebuild:token").run(lambda: home(api))


async def test_the_rate_is_of_whole_ledgers_among_the_newest_events(api, indexer, database, monkeypatch):
    await fold(indexer, [1, 10, 0, 20, 5])
    assert charts(await home(api))["Events a second"] == [10 / 5, 20 / 10, 5 / 5]
    monkeypatch.setattr(throughput, "MOST_EVENTS", 27)
    assert [each.per_second for each in await throughput.recent_rates(database)] == [20 / 10, 5 / 5]


async def test_lag_is_sampled_and_is_unknown_without_a_worker(indexer, database, database_url, monkeypatch):
    monkeypatch.setattr(trend, "SAMPLE_EVERY", 0.02)
    await fold(indexer)
    await database.rows("update ledgerfold.watches set latest_ledger = latest_ledger + 7")

    async def drawn(wanted):
        return set(charts(await home(api)).get("Ledgers behind", [])) == wanted

    async with serving(database_url) as api:
        await Lease(database, "poller").run(lambda: until(lambda: drawn({7})))
        await until(lambda: drawn({7, None}))


async def test_it_renders_without_the_database(database_url, unused_tcp_port):
    async with serving(make_conninfo(database_url, host="127.0.0.1", port=unused_tcp_port)) as api:
        assert "The database is not answering" in await home(api)


async def test_the_safest_markets_are_the_first_three_of_the_api(api, database):
    async with database.transaction() as connection:
        await roster.record(connection, list(TARGETS.values()))
        await observations.append(connection, *map(observed, TARGETS))
    await fold_observations(database, risk)
    ranked = [(each["id"], str(each["safetyScore"])) for each in (await api.json("/api/v1/protocols"))["protocols"]]
    assert len(ranked) == 4
    assert re.findall(r'(?s)href="/protocol/(\w+)".*?<strong>(\d+)', await home(api)) == ranked[:3]
