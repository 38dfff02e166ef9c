import pytest
from playwright.async_api import expect

from ledgerfold.indexer.simulator import xdr
from tests.api.archived import KEYS
from tests.api.serving import BO, TOKEN, serving, transfer
from tests.console.exploring import HOSTILE, fold, note, notebook
from tests.indexing import until

PATIENCE = 20_000  # milliseconds


@pytest.fixture
async def api(database, database_url):
    async with serving(database_url, keys=KEYS) as client:
        await client.until_migrated()
        yield client


async def visit(page, api, path):
    """Returns a way to let the next refresh come due."""
    await page.clock.install()
    await page.goto(str(api.base_url.join(path)))
    return lambda: page.clock.run_for(2500)


async def test_a_new_event_appears_with_no_reload_unless_paused(page, api, indexer, chain):
    transfer(chain)
    await fold(indexer, {TOKEN: []})
    wait_a_turn, lines, asked = await visit(page, api, "/events"), page.locator("[data-event]"), []
    await page.evaluate("window.sameDocument = true")
    second = transfer(chain)
    await fold(indexer, {TOKEN: []})
    await wait_a_turn()
    await expect(lines.first).to_have_attribute("data-event", second, timeout=PATIENCE)

    await page.get_by_role("button", name="Live").click()
    page.on("request", lambda request: asked.append(request.url))
    third = transfer(chain)
    await fold(indexer, {TOKEN: []})
    await wait_a_turn()
    await wait_a_turn()
    assert (await lines.count(), asked) == (2, [])

    await page.get_by_role("button", name="Paused").click()
    await expect(lines.first).to_have_attribute("data-event", third, timeout=PATIENCE)
    assert await page.evaluate("window.sameDocument")


async def test_a_row_is_traced_to_its_event_and_its_archived_reply(page, api, indexer, chain):
    sent = transfer(chain)
    await fold(indexer, {TOKEN: ["token"]})

    async def archived():
        headers = {"authorization": "Bearer auditor-t0ken"}
        return (await api.get(f"/api/v1/events/{sent}/provenance", headers=headers)).json()["bodyStatus"] == "kept"

    await until(archived)
    await visit(page, api, "/models")
    await page.get_by_role("link", name="accounts").click()
    await page.get_by_label("address", exact=True).fill(BO)
    await page.get_by_role("button", name="Filter").click()
    await page.wait_for_url(f"**/accounts?address={BO}")
    await page.get_by_role("link", name="Open").click()
    await page.get_by_role("link", name="transfer").click()
    await page.get_by_role("link", name="Enter a key").click()
    await page.locator("input[type=password]").fill("auditor-t0ken")
    await page.keyboard.press("Enter")
    await page.get_by_role("link", name="Open the archived reply").click()
    await expect(page.locator("main")).to_contain_text(chain.events[0]["txHash"])


async def test_hostile_text_stays_text_in_live_updates_too(page, api, indexer, chain):
    indexer.projections = [notebook]
    for number, path in enumerate(["/events", "/models/notebook/notes"]):
        await fold(indexer, {TOKEN: ["notebook"]})
        wait_a_turn, name = await visit(page, api, path), f'{number}">{HOSTILE}'
        note(chain, TOKEN, name, f'{{"{HOSTILE}": "</script>{HOSTILE}"}}')
        chain.emit(TOKEN, [xdr.string(HOSTILE)], xdr.void())
        await fold(indexer, {TOKEN: ["notebook"]})
        await wait_a_turn()
        await expect(page.locator("main")).to_contain_text(name, timeout=PATIENCE)
        assert await page.locator("main img").count() == 0
        await page.locator("tbody a").first.click()
        await expect(page.locator("h1")).to_contain_text("<img")
        assert await page.locator("main img").count() == 0


async def test_a_phone_shows_every_digit_of_a_wide_number(page, api, indexer, chain):
    indexer.projections = [notebook]
    note(chain, TOKEN, "wide", f'{{"amounts": [{2**127 - 1}]}}')
    await fold(indexer, {TOKEN: ["notebook"]})
    await page.set_viewport_size({"width": 390, "height": 800})
    await visit(page, api, "/models/notebook/notes/wide")
    box = await page.locator(".v-tree .v-number").bounding_box()
    assert box["x"] + box["width"] < 390
