import pytest

from ledgerfold.indexer.coverage import ALL
from tests.api.serving import ANA, BO, CY, OTHER, TOKEN, serving, transfer
from tests.console.exploring import api_url, event_ids, fold, html, links, note, notebook
from tests.dao.signing import api_copy, index_daos, join

MOVEMENTS, NOTES = "/models/token/movements", "/models/notebook/notes"


@pytest.fixture
async def api(database, database_url):
    async with serving(database_url) as client:
        await client.until_migrated()
        yield client


async def test_rows_are_filtered_by_a_plain_form_and_paged(api, indexer, chain):
    assert "--watch CONTRACT=token" in await html(api, "/models")
    assert "--watch CONTRACT=token" in await html(api, MOVEMENTS)
    sent = [transfer(chain, recipient=[BO, CY][n % 2]) for n in range(10)]
    await fold(indexer, {TOKEN: ["token"]})
    assert MOVEMENTS in links(await html(api, "/models"), "")
    seen, following = [], [f"{MOVEMENTS}?id=&sender=&recipient={BO}&order=&limit=2"]
    while following:
        page = await html(api, following[0])
        items = (await api.get(api_url(page))).json()["items"]
        assert links(page, "Open") == [f"{MOVEMENTS}/{item['id']}" for item in items]
        seen, following = seen + [item["id"] for item in items], links(page, "Next page")
    assert seen == sent[::2]
    assert "amount is not indexed" in await html(api, f"{MOVEMENTS}?amount=5", 400)
    for absent in ("/models/token", "/models/token/nope", f"{MOVEMENTS}/nope"):
        await html(api, absent, 404)


async def test_a_row_shows_the_events_behind_it(api, indexer, chain):
    sent = [transfer(chain, amount=10**6) for _ in range(3)]
    await fold(indexer, {TOKEN: ["token"]})
    page = await html(api, f"/models/token/accounts/{BO}")
    assert event_ids(page) == [sent[0], sent[2]]
    assert "3,000,000" in page
    assert f"/events?address={BO}" in links(page, "")
    assert (await api.get(api_url(page))).json()["item"]["net"] == "3000000"


@pytest.mark.parametrize("wanted", [{TOKEN: ["token"], OTHER: ["token"]}, {ALL: ["token"]}])
async def test_links_keep_to_the_chosen_contract(api, indexer, chain, wanted):
    transfer(chain)
    sent = transfer(chain, contract=OTHER)
    await fold(indexer, wanted)
    assert 'name="contract"' in await html(api, MOVEMENTS)
    [row] = links(await html(api, f"{MOVEMENTS}?contract={OTHER}"), "Open")
    assert event_ids(await html(api, row)) == [sent]


async def test_a_user_s_table_opens_whatever_its_keys_and_documents_are(api, indexer, chain):
    indexer.projections = [notebook]
    notes = {"": "1e999", "..": "[" * 200 + "]" * 200, "a/b?é#%2F": f'{{"to": ["{ANA}"]}}', "big": str([0] * 30_000)}
    sent = [note(chain, TOKEN, name, document) for name, document in notes.items()]
    await fold(indexer, {TOKEN: ["notebook"]})
    pages = [await html(api, row) for row in links(await html(api, NOTES), "Open")]
    assert [event_ids(page) for page in pages] == [[id] for id in sent]
    assert [(await api.get(api_url(page))).status_code for page in pages] == [200] * 4
    assert f"/events?address={ANA}" in links(pages[2], "")
    assert max(map(len, pages)) < 15_000


async def test_private_notifications_are_neither_listed_nor_shown(indexer, chain, database_url):
    join(chain, ANA)
    await index_daos(indexer)
    for private, status in ((False, 200), (True, 403)):
        async with api_copy(database_url, private_notifications=private) as api:
            assert ("/models/dao/notifications" in links(await html(api, "/models"), "")) is not private
            await html(api, "/models/dao/notifications", status)
            await html(api, "/models/dao/notifications/1", status)
