"""The cache of encoded bodies, seen through routes that say how often they have run."""

import asyncio
from itertools import count
from types import SimpleNamespace

import pytest
from litestar import Response, Router, get

from ledgerfold import schema
from ledgerfold.api.backend import HttpRequest, backend_of, json_response
from ledgerfold.api.bodies import Kept
from ledgerfold.api.caching import Cache
from ledgerfold.api.errors import ApiError
from ledgerfold.api.routes import events
from ledgerfold.readmodel import state
from tests.api.serving import BO, TOKEN, serving, transfer
from tests.indexing import until

REVISE = "insert into ledgerfold.read_flags values ('a', gen_random_uuid(), 'c')"


@pytest.fixture
def route(monkeypatch):
    """It waits for `may_end` once it has read the number of read flags."""
    route = SimpleNamespace(runs=0, may_end=asyncio.Event(), refusals=0, backend=None)
    route.may_end.set()

    async def answer(request: HttpRequest) -> Response[bytes]:
        route.backend = backend_of(request)
        [(flags,)] = await route.backend.database.rows("select count(*) from ledgerfold.read_flags")
        run = route.runs = route.runs + 1
        await route.may_end.wait()
        if run <= route.refusals:
            raise ApiError(403, "Not you.")
        padding = "x" * int(request.query_params.get("bytes", 0))
        return json_response({"run": run, "flags": flags, "padding": padding}, cache=Cache.LIVE)

    handlers = [get("/kept")(answer), get("/brief", kept=Kept.UNTIL_COMMIT)(answer), get("/never", kept=None)(answer)]
    router = Router("/", route_handlers=handlers, opt={"kept": Kept.UNTIL_REVISION})
    monkeypatch.setattr(events, "HANDLERS", [*events.HANDLERS, router, get("/undeclared")(answer)])
    return route


@pytest.fixture
async def api(route, database, database_url):
    async with serving(database_url, cache_bytes=2**20) as client:
        await client.until_migrated()
        yield client


async def run_of(api, url="/kept", **headers):
    return (await api.get(url, headers=headers)).json()["run"]


def waiting(route):
    return sum(map(len, route.backend.bodies._rendering.values()))


async def test_only_a_route_that_asks_is_kept_and_each_url_apart(api):
    urls = ["/kept", "/kept?a", "/never", "/undeclared"]
    assert [await run_of(api, url) for url in urls * 2] == [1, 2, 3, 4, 1, 2, 5, 6]


async def test_a_fold_between_two_reads_shows_in_the_second(api, indexer):
    await indexer.watch({TOKEN: ["token"]})
    for paid in (1, 2, 3):
        transfer(indexer.chain, amount=1)
        indexer.chain.close()
        await indexer.catch_up()
        for _ in ("rendered", "kept"):
            assert (await api.json(f"/api/v1/models/token/accounts/{BO}"))["item"]["received"] == str(paid)
            assert len((await api.json("/api/v1/events"))["items"]) == paid


async def test_user_state_and_the_watch_list_end_an_entry_and_a_poll_that_found_nothing_does_not(
    api, database, indexer
):
    await indexer.watch({TOKEN: []})
    assert await run_of(api) == 1
    await database.rows("update ledgerfold.watches set polled_at = now()")
    assert await run_of(api) == 1
    await database.rows(REVISE)  # which sends no signal
    assert await run_of(api) == 2
    await indexer.watch({TOKEN: ["token"]})
    assert await run_of(api) == 3


async def test_the_same_revisions_on_another_timeline_are_not_the_same(api, database, monkeypatch):
    assert await run_of(api) == 1
    for module in (state, schema.database):  # with no connection lost, as behind a pooler
        monkeypatch.setattr(module, "HISTORY", "'another 00000001 5'")
    await database.rows("select pg_current_xact_id()")

    async def answered():
        return (await api.get("/kept")).status_code == 200

    await until(answered)
    assert await run_of(api) == 2


async def test_a_body_that_may_show_anything_ends_at_any_commit_and_by_itself(api, database):
    for _ in range(3):
        before = await run_of(api, "/brief")
        await database.rows("update ledgerfold.network set anchor_ledger = 1")
        last = await run_of(api, "/brief")
        assert last > before

    async def has_expired():
        return await run_of(api, "/brief") > last

    await until(has_expired)


async def test_misses_share_a_run_but_not_one_that_began_before_a_write(api, route, database):
    route.may_end.clear()
    before = [asyncio.create_task(api.json("/kept")) for _ in range(5)]
    await until(lambda: route.runs == 1 and waiting(route) == 4)
    await database.rows(REVISE)
    after = asyncio.create_task(api.json("/kept"))
    await until(lambda: route.runs == 2)
    route.may_end.set()
    answers = [*await asyncio.gather(*before, after), await api.json("/kept")]
    assert [(each["run"], each["flags"]) for each in answers] == [(1, 0)] * 5 + [(2, 1)] * 2


async def test_a_refusal_is_neither_shared_nor_kept(api, route):
    route.may_end.clear()
    route.refusals = 1
    asked = [asyncio.create_task(api.get("/kept")) for _ in range(2)]
    await until(lambda: route.runs == 1 and waiting(route) == 1)
    route.may_end.set()
    assert sorted(each.status_code for each in await asyncio.gather(*asked)) == [200, 403]
    assert await run_of(api) == 3


async def test_a_signed_request_neither_fills_the_cache_nor_reads_it(api):
    signed = {"authorization": "x"}
    assert [await run_of(api, **headers) for headers in (signed, {}, signed, {})] == [1, 2, 3, 2]


async def test_a_kept_body_is_sent_with_each_callers_own_headers(route, database, database_url):
    url, origin = "/kept?bytes=2000", "http://localhost:3000"
    async with serving(database_url, rate_limit=5) as api:
        first, second = await api.get(url, headers={"origin": origin}), await api.get(url)
        held = await api.get(url, headers={"if-none-match": first.headers["etag"]})
        head, plain = await api.head(url), await api.get(url, headers={"accept-encoding": "identity"})
        assert (await api.get(url)).status_code == 429
    assert (second.content, held.status_code, head.content, route.runs) == (first.content, 304, b"", 2)
    assert (second.headers["content-encoding"], plain.headers.get("content-encoding")) == ("br", None)
    own = {name for name in first.headers if first.headers[name] != second.headers.get(name)}
    assert own - {"date", "x-ratelimit-reset"} == {
        "access-control-allow-origin", "access-control-expose-headers", "x-correlation-id", "x-ratelimit-remaining",
    }  # fmt: skip


async def test_the_cache_stays_within_its_bytes_and_keeps_what_is_in_use(api, route):
    plain, runs = {"accept-encoding": "identity"}, count(3)
    assert [await run_of(api, url) for url in ("/kept?hot", "/kept?cold")] == [1, 2]
    for number in range(300):
        assert await run_of(api, f"/kept?bytes=2400&n={number}", **plain) == next(runs)
        assert route.backend.bodies.size <= 2**20
        assert number % 100 or await run_of(api, "/kept?hot") == 1
    assert [await run_of(api, url) for url in ("/kept?hot", "/kept?cold")] == [1, next(runs)]
    assert [await run_of(api, "/kept?bytes=5000", **plain) for _ in range(2)] == [next(runs), next(runs)]
