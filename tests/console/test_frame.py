"""What every page shares: errors, limits, files and the script."""

import re

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from playwright.async_api import expect

from ledgerfold.api.console.filters import number, short, utc
from ledgerfold.api.console.pages import url
from tests.api.serving import TOKEN, serving, transfer


def test_values_are_written_exactly():
    assert number(2**127 - 1) == f"{2**127 - 1:,}"
    assert utc("2026-01-01T01:00:00+01:00") == utc(1_767_225_600) == "2026-01-01 00:00:00 UTC"
    assert (short("a" * 15), short("abcdefghijklmnop")) == ("a" * 15, "abcdef…klmnop")
    assert url("/m", "a/b?", q="x&y", none=None, zero=0) == "/m/a%2Fb%3F?q=x%26y&zero=0"


async def test_a_mistyped_address_is_a_page_for_a_browser_and_json_for_a_program(database, database_url):
    async with serving(database_url) as api:
        response = await api.get("/nowhere", headers={"accept": "text/html,*/*"})
        assert (response.status_code, response.headers["content-type"]) == (404, "text/html; charset=utf-8")
        assert "<h1>Not Found</h1>" in response.text
        assert (await api.refusal("/nowhere"))[:2] == (404, "ROUTE_NOT_FOUND")


async def test_pages_have_an_allowance_of_their_own_and_files_need_none(database, database_url):
    async with serving(database_url, rate_limit=1) as api:
        pages = [await api.get("/") for _ in range(5)]
        assert [each.status_code for each in pages] == [200, 200, 200, 200, 429]
        assert "<h1>Too Many Requests</h1>" in pages[-1].text
        files = [await api.get(each) for each in set(re.findall(r'"(/console/static/[^"]+)"', pages[0].text))]
        assert {(each.status_code, "immutable" in each.headers["cache-control"]) for each in files} == {(200, True)}
        assert "immutable" not in (await api.get("/console/static/console.css?v=other")).headers["cache-control"]
        assert (await api.get("/console/static/..%2Fpages.py")).status_code == 404
        assert (await api.get("/api/v1/status")).status_code == 200


async def test_the_console_can_be_turned_off(database, database_url):
    async with serving(database_url, console=False) as api:
        for path in ("/", "/events", "/console/static/console.css"):
            response = await api.get(path, headers={"accept": "text/html"})
            assert (response.status_code, response.json()["code"]) == (404, "ROUTE_NOT_FOUND")


@pytest.fixture
async def refreshes(page):
    """The page's clock moves only when told to. This moves it, and gives the number of fetches begun so far."""
    await page.add_init_script("{ const real = fetch; window.asked = 0; fetch = (...a) => (asked++, real(...a)); }")
    await page.clock.install(time=0)
    await page.clock.pause_at(3600)

    async def after(seconds):
        await page.clock.run_for(seconds * 1000)
        return await page.evaluate("asked")

    return after


async def test_a_page_follows_the_log_unless_paused_or_hidden(page, refreshes, indexer, chain, database_url):
    await indexer.watch({TOKEN: ["token"]})
    async with serving(database_url) as api:
        await page.goto(str(api.base_url))
        for _ in range(3):
            transfer(chain)
            chain.close()
        await indexer.catch_up()

        await page.get_by_role("button", name="Live").click()
        assert await refreshes(10) == 0
        await page.get_by_role("button", name="Paused").click()
        await page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
        assert await refreshes(10) == 0
        await page.evaluate("delete document.hidden")
        assert await refreshes(1) == 1
        await expect(page.locator(".tile strong").first).to_have_text(str(chain.latest))
        await expect(page.locator(".chart canvas")).to_have_count(1)

        await page.locator(".coverage .copy").click()
        await expect(page.get_by_role("status")).to_have_text("Copied")
        assert await page.evaluate("navigator.clipboard.readText()") == TOKEN
        await page.keyboard.press("/")
        await expect(page.get_by_role("searchbox")).to_be_focused()


async def test_a_live_tab_leaves_half_of_the_allowance(page, refreshes, database, database_url):
    async with serving(database_url, rate_limit=1, rate_limit_window=3600) as api:
        await api.get("/")
        await page.goto(str(api.base_url))
        await page.evaluate("document.addEventListener('refreshed', () => document.title = 'refreshed')")
        assert await refreshes(2) == 1
        await expect(page).to_have_title("refreshed")
        assert await refreshes(600) == 1
        assert (await page.reload()).status == 200


async def test_only_a_listed_origin_can_listen_to_the_change_stream(page, browser_errors, database, database_url):
    listen = """url => new Promise(resolve => {
        const source = new EventSource(url);
        source.addEventListener("notification", event => resolve(JSON.parse(event.data).payload.message));
        source.onerror = () => resolve("refused");
    })"""

    async def answer(request):
        return web.Response(text='<link rel="icon" href="data:,">', content_type="text/html")

    async with (
        RawTestServer(answer) as listed,
        RawTestServer(answer) as stranger,
        serving(database_url, cors_origins=(str(listed.make_url("/").origin()),)) as api,
    ):
        await api.until_migrated()
        stream = str(api.base_url.join("/api/stream"))
        await page.goto(str(listed.make_url("/")))
        assert await page.evaluate(listen, stream) == "Connected to stream"
        assert browser_errors == []
        await page.goto(str(stranger.make_url("/")))
        assert await page.evaluate(listen, stream) == "refused"
        await page.close()
    browser_errors[:] = [each for each in browser_errors if "/api/stream" not in each]
