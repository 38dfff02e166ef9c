"""The page of docs/frontend.md, from an origin of its own."""

from aiohttp import web
from aiohttp.test_utils import RawTestServer
from playwright.async_api import expect

from ledgerfold.indexer.simulator import xdr
from tests.api.serving import OTHER, TOKEN, serving
from tests.docs.pages import block

EXAMPLE = block("docs/frontend.md", "html")
MARKUP = "<img src=x onerror=alert(1)>"


async def test_the_example_follows_the_stream_and_a_resync_and_shows_markup_as_text(page, indexer, chain, database_url):
    async def index(*contracts):
        chain.close()
        await indexer.watch({each: [] for each in contracts})
        await indexer.catch_up()

    async def example(_):
        return web.Response(text=EXAMPLE.replace("http://localhost:4000", str(api.base_url)), content_type="text/html")

    async def shows(*rows):
        await expect(page.locator("li")).to_have_text(rows, timeout=30_000)

    assert EXAMPLE.count("\n") <= 20
    indexer.projections = []
    chain.emit(OTHER, [xdr.symbol("earlier")], xdr.u32(0))
    chain.emit(TOKEN, [xdr.symbol("first")], xdr.u32(1))
    await index(TOKEN)
    async with RawTestServer(example) as site, serving(database_url, cors_origins=(str(site.make_url("")),)) as api:
        await page.goto(str(site.make_url("/")))
        await shows("first 1")
        chain.emit(TOKEN, [xdr.string(MARKUP)], xdr.string(MARKUP))
        await index(TOKEN)
        await shows(f'{MARKUP} "{MARKUP}"', "first 1")
        await index(TOKEN, OTHER)  # its one event is behind the stream, so only a resync tells of it
        await shows(f'{MARKUP} "{MARKUP}"', "first 1", "earlier 0")
        await page.close()
