import html
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest
from msgspec import Raw
from msgspec.structs import replace
from playwright.async_api import expect
from psycopg.conninfo import make_conninfo

from ledgerfold.api.console.pages import _templates
from ledgerfold.api.console.risk import routes
from ledgerfold.api.settings import RegistrySettings
from ledgerfold.indexer.markets import observations, roster
from ledgerfold.indexer.markets.targets import Target
from ledgerfold.readmodel.risk.handlers import risk
from ledgerfold.readmodel.risk.unscored import unscored
from ledgerfold.readmodel.worker import fold_observations
from tests.api.serving import Relay, serving
from tests.console.exploring import HOSTILE
from tests.risk.logged import TARGETS, failed, observed, scored, state_of

BANDED = r'<\w+ class="([^"]*\b(?:good|warn|bad)\b[^"]*)"'


def ago(minutes):
    return datetime.now(UTC) - timedelta(minutes=minutes)


def with_status(market, status):
    return replace(observed(market), raw=Raw(msgspec.json.encode(replace(state_of(market), status=status))))


def text_of(markup):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", markup)).split())


def rows_of(response):
    return {
        re.search(r'href="/\w+/([\w-]+)', row)[1]: text_of(row) for row in re.findall("(?s)<li>.*?</li>", response.text)
    }


@pytest.fixture
async def site(database, database_url):
    async with serving(database_url, [risk], registry=RegistrySettings(cycle_budget=1)) as client:
        yield client


@pytest.fixture
async def log(database):
    async def log(*seen, targets=None):
        async with database.transaction() as connection:
            await roster.record(connection, targets or list(TARGETS.values()))
            if seen:
                await observations.append(connection, *seen)
        await fold_observations(database, risk)

    return log


async def test_a_row_qualifies_its_score(site, log):
    await log(with_status("yieldblox", 9), observed("blend", at=ago(31)), observed("kinetic"), failed("kinetic"))
    rows = rows_of(await site.get("/registry"))
    assert re.search("Blend V2 pool State unknown live scored", rows["yieldblox"])
    assert re.search("Stellar stale scored", rows["blend"])
    assert re.search("update failed scored .* UTC tried .* UTC", rows["kinetic"])
    assert rows["etherfuse"] == "E Etherfuse Stellar Blend V2 pool never run \N{EN DASH} No score"
    assert [row.split()[0] for row in rows.values()][:4] == ["1", "2", "3", "E"]
    assert "State unknown" not in rows_of(await site.get("/registry?methodology=1"))["yieldblox"]


async def test_the_methodology_is_switched_in_the_url_and_links_keep_it(site, log):
    await log(observed("blend"))
    assert scored("blend", 0, 1).safety_score != scored("blend").safety_score
    for query, version in (("methodology=1", 1), ("", 2), ("methodology=3&q=%ff", 2)):
        for path in ("/registry", "/protocol/blend"):
            shown = re.search(r'class="score [^>]*><strong>(\d+)', (await site.get(f"{path}?{query}")).text)[1]
            assert int(shown) == scored("blend", 0, version).safety_score
    links = re.findall('href="([^"]+)"', (await site.get("/registry?methodology=1&sort=name&status=all")).text)
    assert {"/protocol/blend?methodology=1", "/registry?sort=name"} <= set(links)


async def test_an_emptied_market_shows_no_score(site, log):
    await log(observed("blend", emptied=True))
    assert re.fullmatch("B Blend Stellar Not scorable .* No score", rows_of(await site.get("/registry"))["blend"])
    shown = (await site.get("/protocol/blend")).text
    assert "less than its size floor" in shown
    assert not re.search(BANDED, shown)


@pytest.mark.parametrize(("score", "band"), [(0, "bad"), (33, "bad"), (34, "warn"), (66, "warn"), (67, "good")])
def test_a_score_has_its_band(score, band):
    assert re.findall(BANDED, _templates.get_template("risk/macros.html").module.score(score)) == [f"score {band}"]


async def test_a_market_shows_its_runs_findings_and_links_with_all_text_as_text(site, log):
    findings = [{"title": HOSTILE, "body": ["One.", HOSTILE], "verify": "Look."}]
    named = msgspec.convert(msgspec.to_builtins(TARGETS["blend"]) | {"name": HOSTILE, "findings": findings}, Target)
    runs = observed("blend", at=ago(15), published_under=1), observed("blend", at=ago(10)), failed("blend", at=ago(5))
    await log(*runs, targets=[named])
    shown = (await site.get("/protocol/blend")).text
    for words in (
        "The last update failed. The node hung up.",
        "Oracle 25% of the score",
        f"{HOSTILE} One. {HOSTILE} To verify: Look.",
        "Methodology changed from 1 to 2",
        "A dashed line marks each break: methodology changed before",
    ):
        assert words in text_of(shown)
    assert HOSTILE not in shown + (await site.get("/registry", params={"q": HOSTILE})).text
    assert re.findall(r'<a [^>]*href="(http[^"]+)"(.*?)>', shown) == [
        (link, ' rel="noopener noreferrer nofollow"')
        for link in (f"https://stellar.expert/explorer/public/contract/{named.contract_id}", named.site, named.docs)
    ]


async def test_unknown_ids_are_not_found_and_coverage_redirects(site, log):
    await log(targets=[replace(TARGETS["blend"], id="k2-earn")])
    for path in ("/protocol/nope", "/protocol/%00", "/protocol/templar", "/coverage/nope"):
        response = await site.get(path)
        assert (response.status_code, response.headers["content-type"][:9]) == (404, "text/html")
    assert (await site.get("/coverage")).headers["location"] == "/registry?status=not-scored"
    assert (await site.get("/coverage/k2-earn")).headers["location"] == "/protocol/k2-earn"
    assert "Awaiting a first score" in (await site.get("/protocol/k2-earn")).text
    assert "k2-earn" not in rows_of(await site.get("/registry?status=not-scored"))


async def test_coverage_and_prose_need_no_database(database, database_url):
    async with database.transaction() as connection:
        relay = Relay(connection.info)
    async with (
        relay,
        serving(make_conninfo(database_url, host="127.0.0.1", port=relay.port), [risk], connection_timeout=0.5) as site,
    ):
        await site.until_migrated()
        assert "The registry is off" in (await site.get("/registry")).text
        relay.cut()
        listed = await site.get("/registry")
        assert "Scores are unavailable" in listed.text
        assert rows_of(listed).keys() == {each.id for each in unscored()}
        assert "as of 2026-08-20" in text_of((await site.get("/coverage/k2-earn")).text)
        assert [(await site.get(path)).status_code for path in ("/about", "/methodology", "/docs/api")] == [200] * 3


async def test_pages_that_need_no_database_do_not_wait_for_a_connection(database, database_url, monkeypatch):
    monkeypatch.setattr(routes, "PATIENCE", 0.05)
    async with database.transaction() as connection:
        relay = Relay(connection.info)
    async with (
        relay,
        serving(make_conninfo(database_url, host="127.0.0.1", port=relay.port), [risk], connection_timeout=600) as site,
    ):
        await site.until_migrated()
        relay.cut()
        for _ in range(3):  # the first may meet a broken connection, which fails at once
            assert "Scores are unavailable" in (await site.get("/registry")).text
            assert (await site.get("/coverage/k2-earn")).status_code == 200


async def test_the_home_page_shows_a_score_as_the_registry_does(site, log):
    def shown(text, opening, closing):
        parts = r'(?s)<span class="(?:badge|score) .*?</span>|<time .*?</time>'
        return [sorted(re.findall(parts, each)) for each in re.findall(f"(?s){opening}.*?{closing}", text)]

    await log(with_status("yieldblox", 9), observed("blend", at=ago(31)), observed("kinetic"), failed("kinetic"))
    ranked = shown((await site.get("/registry")).text, '<span class="rank">', "</li>")
    assert len(ranked) == 3
    assert shown((await site.get("/")).text, '<a class="card" href="/protocol/', "</a>") == ranked


async def test_every_link_in_the_manual_arrives(site):
    pages, links = {}, {"/about", "/methodology", "/docs/api", "/docs/architecture", "/docs/console"}
    while unread := {link.partition("#")[0] for link in links} - pages.keys():
        for path in unread:
            response = await site.get(path)
            assert response.status_code == 200, path
            pages[path] = "".join(re.findall("(?s)<article.*</article>", response.text))
            found = re.findall('<(?:a|img) [^>]*(?:href|src)="(?!https?:)([^"]+)"', pages[path])
            links |= {path + link if link.startswith("#") else link for link in found}
    for path, anchor in (link.split("#") for link in links if "#" in link):
        assert f'id="{anchor}"' in pages[path], (path, anchor)
    source = (Path(__file__).parents[2] / "docs/registry-api.md").read_text()
    copied = [html.unescape(each) for each in re.findall('data-copy="([^"]*)"', pages["/docs/api"])]
    assert copied == re.findall("(?s)```sh\n(.*?)\n```", source)
    assert pages["/docs/api"].count('<div class="table" tabindex="0"><table>') == source.count("\n|---")


async def test_the_manuals_other_files_are_served_as_they_are_and_none_as_a_page(site):
    docs = Path(__file__).parents[2] / "docs"
    for file in (each for each in docs.rglob("*.*") if each.suffix not in (".md", ".pyc")):
        response = await site.get(f"/docs/{file.relative_to(docs)}")
        assert response.content == file.read_bytes(), file
        assert response.headers["content-type"].startswith(("text/plain", "application/json", "image/png")), file


async def test_only_scores_have_the_colours_of_the_bands(site, log, page):
    await log(with_status("yieldblox", 4), observed("blend", at=ago(99)), failed("kinetic"), observed("etherfuse"))
    banded = """() => {
        const probe = document.body.appendChild(document.createElement("i"));
        const bands = ["good", "warn", "bad"].map((band) => {
            probe.style.color = `var(--${band})`;
            return getComputedStyle(probe).color;
        });
        const colours = (each) => ["color", "backgroundColor", "borderColor"].map((k) => getComputedStyle(each)[k]);
        return [...document.querySelectorAll("main *")]
            .filter((each) => colours(each).some((colour) => bands.includes(colour)))
            .map((each) => (each.closest(".score") ? "score" : each.outerHTML));
    }"""
    found = set()
    for path in ("/registry", "/protocol/yieldblox", "/protocol/blend", "/protocol/kinetic", "/coverage/templar"):
        await page.goto(f"{site.base_url}{path}")
        assert await page.locator(".badge").count()
        found |= set(await page.evaluate(banded))
    assert found == {"score"}


async def test_a_visitor_searches_and_sorts(site, log, page):
    await log(*map(observed, TARGETS))
    names = page.locator(".identity a")
    await page.goto(f"{site.base_url}/registry?status=scored")
    await expect(page.locator(".rank")).to_have_text(["1", "2", "3", "4"])
    await page.get_by_label("Order").select_option("score-asc")
    await page.get_by_role("button", name="Apply").click()
    riskiest_first = sorted(TARGETS, key=lambda market: (scored(market).safety_score, market))
    await expect(page.locator(".rank")).to_have_count(0)
    await expect(names).to_have_text([TARGETS[each].name for each in riskiest_first])
    await page.get_by_placeholder("Name or id").fill(" YIÉLD ")
    await page.keyboard.press("Enter")
    await expect(names).to_have_text(["YieldBlox"])
    await page.reload()
    await expect(page.get_by_label("Order")).to_have_value("score-asc")
    await expect(names).to_have_text(["YieldBlox"])


async def test_arrow_keys_step_through_the_chart(site, log, page):
    ok = [observed("blend", seed, at=ago(minutes)) for seed, minutes in enumerate([20, 15, 5])]
    await log(*ok[:2], failed("blend", at=ago(10)), ok[2])
    said = [f"{each.run_at:%F %T} UTC: {each.published.safety_score} under methodology 2" for each in ok]
    said[2] += ", after a break (failed run)"
    await page.goto(f"{site.base_url}/protocol/blend")
    chart = page.get_by_role("group", name="Score over time")
    await expect(chart.locator("canvas")).to_be_visible()
    for key, step in [("ArrowLeft", 2), ("ArrowRight", 2), ("ArrowLeft", 1), ("Home", 0), ("ArrowRight", 1)]:
        await chart.press(key)
        await expect(chart.get_by_role("status")).to_have_text(said[step])
    await expect(chart.locator(".step")).to_be_visible()
