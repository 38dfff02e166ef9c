import json
import socket
from contextlib import AsyncExitStack

import pytest

from ledgerfold.api import streams
from ledgerfold.indexer.feed import Feed
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.position import ORIGIN, end_of
from tests.api.serving import ANA, BO, CY, OTHER, TOKEN, serving, transfer
from tests.indexing import until

STREAM = "/api/v1/events/stream"


async def commit(indexer, *contracts):
    indexer.chain.close()
    await indexer.watch({each: [] for each in contracts or [TOKEN]})
    await indexer.catch_up()


async def test_a_stream_starts_at_the_horizon_and_gives_the_items_of_the_feed(api, indexer, chain):
    transfer(chain, ANA, CY)
    await commit(indexer)
    async with api.listen(address=CY) as listener:
        transfer(chain, ANA, BO)
        sent = transfer(chain, BO, CY)
        await commit(indexer)
        assert await listener.items(1) == (await api.everything("/api/v1/events"))[-1:]
        assert listener.last_id == f"{sent}.0"
        assert (listener.headers["content-type"], listener.headers["cache-control"]) == (
            "text/event-stream",
            "no-store",
        )


async def test_a_client_that_drops_and_resumes_sees_each_event_once(api, indexer, chain):
    await commit(indexer)
    async with api.listen() as listener:
        pass
    sent, seen = [transfer(chain) for _ in range(700)], []
    await commit(indexer)
    for count in (1, 299, 400):
        async with api.listen(listener.last_id, cursor=ORIGIN) as listener:
            seen += await listener.ids(count)
    assert seen == sent
    async with api.listen(cursor=sent[-2]) as listener:
        assert await listener.ids(1) == sent[-1:]


async def test_older_events_logged_later_tell_open_and_resuming_clients_to_resync(api, indexer, chain):
    transfer(chain, contract=OTHER)
    await commit(indexer, TOKEN)
    async with api.listen() as listener:
        before = listener.last_id
        await commit(indexer, TOKEN, OTHER)
        horizon = end_of(chain.latest)
        assert (await listener.frame())["event"] == "resync"
        async with api.listen(before) as resumed:
            resync = await resumed.frame()
            assert (resync["event"], resync["id"]) == ("resync", f"{horizon}.1")
            assert json.loads(resync["data"]) == {"cursor": horizon}
            sent = transfer(chain)
            await commit(indexer, TOKEN, OTHER)
            assert await listener.ids(1) == await resumed.ids(1) == [sent]


async def test_clients_in_step_share_one_query(api, indexer, chain, monkeypatch):
    searches, search = [], Feed.search
    monkeypatch.setattr(Feed, "search", lambda *arguments: searches.append(arguments) or search(*arguments))
    await commit(indexer)
    async with AsyncExitStack() as stack:
        listeners = [await stack.enter_async_context(api.listen()) for _ in range(20)]
        sent = transfer(chain)
        await commit(indexer)
        assert [await each.ids(1) for each in listeners] == [[sent]] * 20
    assert len(searches) == 1


async def test_a_client_that_never_reads_is_not_fetched_for_and_delays_nobody(api, indexer, chain, monkeypatch):
    reached, search = {}, Feed.search

    def noting(feed, wanted, span, limit):
        reached[wanted.symbol] = span.after
        return search(feed, wanted, span, limit)

    monkeypatch.setattr(Feed, "search", noting)
    sent = [chain.emit(TOKEN, [xdr.symbol("big")], xdr.binary(bytes(16_000))) for _ in range(500)]
    await commit(indexer)
    with api.deaf_stream(f"cursor={ORIGIN}&symbol=big"):
        await until(lambda: reached.get("big", ORIGIN) > ORIGIN)
        async with api.listen(cursor=ORIGIN) as listener:
            assert await listener.ids(500) == sent
        assert reached["big"] < sent[250]
    await api.until_streams(0)


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="only Linux drops a client that does not read")
async def test_a_client_that_never_reads_is_dropped(database_url, indexer, chain):
    for _ in range(20):
        chain.emit(TOKEN, [xdr.symbol("big")], xdr.binary(bytes(16_000)))
    await commit(indexer)
    async with serving(database_url, stream_idle_timeout=1) as api:
        with api.deaf_stream(f"cursor={ORIGIN}"):
            await until(lambda: api.metric("streams_opened_total"))
            await api.until_streams(0)


async def test_clients_that_vanish_give_their_places_back(database, database_url):
    async with serving(database_url, max_streams=50) as api:
        await api.until_migrated()
        for _ in range(50):
            api.deaf_stream().close()
        await api.json("/api/v1/events")  # waits for a reading that began after they asked, so they have all arrived
        async with AsyncExitStack() as stack:
            await api.until_streams(0)
            for _ in range(50):
                stack.enter_context(api.deaf_stream())
            await api.until_streams(50)
            refused = await api.get(STREAM)
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "30")
            assert (refused.json()["code"], refused.json()["maxConnections"]) == ("SERVICE_UNAVAILABLE", 50)
        await api.until_streams(0)


async def test_a_database_outage_pauses_a_stream_and_loses_nothing(relay, indexer, chain):
    await commit(indexer)
    async with serving(relay.conninfo, connection_timeout=0.5) as api:
        await api.until_migrated()
        async with api.listen() as listener:
            relay.cut()
            sent = [transfer(chain), transfer(chain)]
            await commit(indexer)
            assert await api.refusal(STREAM) == (503, "DATABASE_UNAVAILABLE", "The database is unavailable.")
            assert (await api.get("/ready")).json()["reason"] == "postgres_unreachable"
            relay.up = True
            assert await listener.ids(2) == sent


async def test_a_quiet_stream_has_a_heartbeat(database, database_url, monkeypatch):
    monkeypatch.setattr(streams, "HEARTBEAT_EVERY", 0.01)
    async with serving(database_url) as api:
        await api.until_migrated()
        async with api.listen() as listener:
            assert await listener.frame() == {"": "heartbeat"}


async def test_head_gives_a_streams_headers_and_holds_no_place(api):
    response = await api.head(STREAM)
    assert (response.status_code, response.headers["content-type"]) == (200, "text/event-stream")
    await api.until_streams(0)


async def test_a_bad_resume_point_is_refused_by_name(api):
    response = await api.get(STREAM, headers={"last-event-id": b"\xff12"})
    assert (response.status_code, response.json()["error"]) == (400, "Last-Event-ID must be the id of a frame.")
    assert (await api.refusal(f"{STREAM}?cursor={ORIGIN}.{'9' * 30}"))[0] == 400
