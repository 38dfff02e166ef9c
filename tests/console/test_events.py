from functools import reduce
from urllib.parse import quote

import pytest
from msgspec.structs import replace

from ledgerfold.indexer import imported
from ledgerfold.indexer.coverage import Span
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.recovery import Recovery, recover
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.pager import Pager
from ledgerfold.indexer.stellar.position import end_of, ledger_of
from ledgerfold.indexer.stellar.rpc import Rpc
from tests.api.archived import AUDITOR, KEYS
from tests.api.serving import ANA, BO, CY, OTHER, TOKEN, serving, transfer
from tests.console.exploring import api_url, event_ids, fold, html, links

LOGGED = {TOKEN: [], OTHER: []}


@pytest.fixture
async def api(database, database_url):
    async with serving(database_url, keys=KEYS) as client:
        await client.until_migrated()
        yield client


async def test_pages_hold_what_their_api_urls_give(api, indexer, chain):
    assert "The log is empty" in await html(api, "/events")
    sent = [transfer(chain, recipient=[BO, CY][n % 2]) for n in range(10)]
    await fold(indexer, LOGGED)
    for order, expected in (("", sent[::2][::-1]), ("asc", sent[::2])):
        seen, following = [], [f"/events?contract=&symbol=&address=+{BO.lower()}&tx=&orphaned=&order={order}&limit=2"]
        while following:
            page = await html(api, following[0])
            assert event_ids(page) == [item["id"] for item in (await api.get(api_url(page))).json()["items"]]
            seen, following = seen + event_ids(page), links(page, "(?:Older|Newer) ")
        assert seen == expected
    assert "No event matches" in await html(api, "/events?symbol=mint")
    assert event_ids(await html(api, "/events?orphaned=true")) == []


async def test_a_bad_filter_is_refused_beside_its_form(api):
    for query in ("contract=nope", "symbol=%ff", "limit=0", "tx=1&tx=2", "cursor=1", "order=up"):
        page = await html(api, f"/events?{query}", 400)
        assert (await api.refusal(f"/api/v1/events?{query}"))[2].partition(":")[0].replace("'", "&#39;") in page
        assert '<form class="filters"' in page
    await html(api, "/events/nope", 400)
    await html(api, f"/events/{'0' * 19}-{'0' * 10}", 404)


async def test_an_event_shows_values_beside_xdr_and_no_provenance_without_a_key(api, indexer, chain):
    sent = chain.emit(TOKEN, [xdr.symbol("odd"), b"\0\0\0\x63"], xdr.vec(xdr.i128(2**100), xdr.vec(xdr.address(ANA))))
    await fold(indexer, LOGGED)
    page = await html(api, f"/events/{sent}")
    [item] = (await api.get(api_url(page))).json()["items"]
    assert item["id"] == sent
    for shown in (item["valueXdr"], *item["topicsXdr"], f"{2**100:,}", "unknown kind of value 99"):
        assert shown in page
    assert links(page, ANA[:6]) == [f"/events?address={ANA}"]
    assert links(page, "Enter a key") == [f"/sign-in?next={quote(f'/events/{sent}', safe='')}"]
    assert "SHA-256" not in page


async def test_only_a_key_with_the_scope_sees_provenance(api, indexer, chain):
    sent = transfer(chain)
    await fold(indexer, LOGGED)
    hash = (await api.get(f"/api/v1/events/{sent}/provenance", headers=AUDITOR)).json()["bodyHash"]
    for key, shown in (("admin-t0ken==", False), ("auditor-t0ken", True)):
        assert (await api.post("/sign-in", data={"key": key})).status_code == 303
        assert (hash in await html(api, f"/events/{sent}")) is shown


async def test_an_orphan_is_shown_only_when_asked_for(api, indexer, chain, database):
    await fold(indexer, LOGGED)
    fork, lost = chain.latest, transfer(chain)
    await fold(indexer, LOGGED)
    await database.rows("insert into ledgerfold.halts (ledger, detail) values (%s, 'forked')", [fork])
    await recover(database, Recovery(0, end_of(fork), 1, 0, None))
    await html(api, f"/events/{lost}", 404)
    [orphan] = links(await html(api, "/events?orphaned=true"), "<bdi>transfer")
    assert ">orphaned<" in await html(api, orphan)


async def test_an_imported_event_shows_no_xdr(api, indexer, chain, database):
    await indexer.watch(LOGGED)
    start, sent = end_of(chain.latest), transfer(chain, amount=12_345)
    chain.close()
    async with Rpc(indexer.endpoint) as rpc:
        [event] = (await Pager(rpc).page([TOKEN], start)).events
    batch = [imported.Imported(replace(event, type="imported"), "{}")]
    await imported.append(Log(database), TOKEN, Span(start, end_of(chain.latest)), batch)
    page = await html(api, f"/events/{sent}")
    assert "12,345" in page
    assert chain.events[0]["value"] not in page


async def test_huge_and_deep_values_make_small_pages(api, indexer, chain):
    deep = reduce(lambda inner, _: xdr.vec(inner), range(99), xdr.void())
    values = [deep, xdr.string("x" * 60_000), xdr.vec(*[xdr.void()] * 15_000), xdr.vec(*[xdr.void()] * 50_000)]
    sent = [chain.emit(TOKEN, [xdr.symbol("big")] * 200, value) for value in values]
    await fold(indexer, LOGGED)
    assert len(await html(api, "/events")) < 15_000
    for id, said in zip(sent, ["1 more", "58,000 more characters", "14,633 more", "200,012 bytes"], strict=True):
        page = await html(api, f"/events/{id}")
        assert said in page
        assert len(page) < 75_000


async def test_search_takes_things_as_people_paste_them(api, indexer, chain):
    first = transfer(chain, recipient=OTHER)
    chain.close()
    second = transfer(chain, recipient=CY)
    await fold(indexer, LOGGED)
    tx, ledger = chain.events[0]["txHash"], ledger_of(second)
    for pasted, expected in {
        f' "{CY.lower()}",\n': [second],
        TOKEN: [second, first],
        OTHER: [first],
        f"0x{tx.upper()}": [first],
        f"https://explorer.example/public/tx/{tx}#1": [first],
        f"Ledger #{ledger:,}": [second],
        "0": [first, second],
    }.items():
        assert event_ids(await html(api, f"/search?q={quote(pasted)}")) == expected, pasted
    for pasted in (first, f"{first}.0", "-".join(str(int(part)) for part in first.split("-"))):
        assert (await api.get("/search", params={"q": pasted})).headers["location"] == f"/events/{first}"
    for pasted, advice in {ANA[:-1]: "checksum", "GAB…XYZ": "shortened", "9" * 5000: "Paste", "\0": "Paste"}.items():
        assert advice in await html(api, f"/search?q={quote(pasted)}")
    assert "Paste" in await html(api, "/search?q=%ff")
    assert "What are you looking for?" in await html(api, "/search")
