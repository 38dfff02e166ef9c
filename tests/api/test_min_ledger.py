import asyncio

import pytest

from ledgerfold.readmodel import projector
from tests.api.serving import BO, OTHER, TOKEN, serving, transfer
from tests.indexing import until
from tests.readmodel.nursery import FACTORY, nursery, say

BALANCE = f"/api/v1/models/token/accounts/{BO}"


@pytest.fixture
async def indexed(chain, indexer):
    await indexer.watch({TOKEN: ["token"]})
    transfer(chain)
    chain.close()
    await indexer.catch_up()
    return indexer


async def test_many_reads_wait_on_one_connection_and_then_show_the_write(chain, database_url, indexed):
    async with serving(database_url, pool_size=1, max_waiters=30) as api:
        assert (await api.json(BALANCE))["item"]["net"] == "5"  # and is now cached
        wanted = {"minLedger": chain.latest + 1}
        reads = [asyncio.create_task(api.get(BALANCE, params=wanted)) for _ in range(31)]
        refused = await next(asyncio.as_completed(reads))
        assert (refused.status_code, refused.json()["code"]) == (503, "TOO_MANY_WAITERS")
        assert len((await api.json("/api/v1/events", minLedger=chain.latest))["items"]) == 1
        transfer(chain)
        chain.close()
        indexed.start()
        answers = [each.json()["item"]["net"] for each in await asyncio.gather(*reads) if each is not refused]
        assert answers == ["10"] * 30
        chain.close()  # a ledger with no event counts too, and the waiters have left
        assert (await api.json(BALANCE, minLedger=chain.latest))["coverage"]["toLedger"] == chain.latest


async def test_a_ledger_that_is_not_reached_gives_an_uncached_error(chain, database_url, indexed):
    async with serving(database_url, min_ledger_wait=0.02) as api:
        for path in (BALANCE, "/api/v1/events", "/api/v1/events/stream", "/api/v1/status"):
            response = await api.get(path, params={"minLedger": chain.latest + 1})
            assert (response.status_code, response.headers["cache-control"]) == (503, "no-store")
            assert (response.json()["code"], response.json()["foldedLedger"]) == ("LEDGER_NOT_REACHED", chain.latest)


async def test_a_stuck_projection_holds_up_only_its_own_routes(chain, database_url, indexer):
    await indexer.watch({TOKEN: ["token"], OTHER: ["dao"]})  # and no worker has the code of `dao`
    transfer(chain)
    chain.close()
    await indexer.catch_up()
    paths = [BALANCE, "/api/v1/events", "/api/v1/protocols", "/health", "/api/loans", "/frontend/api/loans"]
    async with serving(database_url, min_ledger_wait=0.02) as api:
        answers = [await api.get(path, params={"minLedger": chain.latest}) for path in paths]
        assert [each.status_code for each in answers] == [200, 200, 200, 200, 503, 503]
        assert answers[-1].json()["foldedLedger"] is None
        assert (await api.refusal(f"{BALANCE}?contract={OTHER}&minLedger={2**31 - 1}"))[0] == 404


async def test_a_commit_that_is_held_back_arrives_within_the_wait(chain, database_url, indexed, monkeypatch):
    monkeypatch.setattr(projector.Projector, "_more_is_coming", lambda *_: True)
    monkeypatch.setattr(projector, "_COMMIT_SECONDS", 0.3)
    transfer(chain)
    chain.close()
    indexed.start()
    async with serving(database_url) as api:
        assert (await api.json(BALANCE, minLedger=chain.latest))["item"]["net"] == "10"


async def test_tables_from_before_a_reorg_have_reached_nothing(chain, database_url, indexed):
    async def recovered():
        return (await indexed.coverage()).epoch

    chain.fork(after=chain.latest - 1)
    transfer(chain, amount=9)
    chain.close(2)
    indexed.configure(recover=True)
    indexed.projections = []
    indexed.start()
    await until(recovered)
    async with serving(database_url, min_ledger_wait=0.02) as api:
        assert (await api.refusal(f"{BALANCE}?minLedger={chain.latest - 1}"))[1] == "LEDGER_NOT_REACHED"


async def test_it_is_checked_and_described_on_every_read(api):
    for text in ("-1", "1.5", "x", 2**31, "1&minLedger=2"):
        assert (await api.refusal(f"/api/v1/events?minLedger={text}"))[:2] == (400, "BAD_REQUEST")
    for path in (await api.json("/docs/json"))["paths"].values():
        for method, operation in path.items():
            assert ("minLedger" in [each["name"] for each in operation["parameters"]]) == (method == "get")


async def test_the_log_is_not_read_before_a_factorys_new_child_is_in_it(chain, database_url, indexer):
    await indexer.watch({FACTORY: ["nursery"]})
    events = [say(chain, FACTORY, "new pool", OTHER), say(chain, OTHER, "first")]
    chain.close()
    await indexer.catch_up()  # the log alone, so the child is not known yet
    wanted, indexer.projections = {"minLedger": chain.latest}, [nursery()]
    async with serving(database_url, indexer.projections, min_ledger_wait=0.02) as api:
        assert (await api.get("/api/v1/events", params=wanted)).status_code == 503
        assert len((await api.json("/api/v1/events", contract=FACTORY, **wanted))["items"]) == 1
        await indexer.catch_up()
        assert [item["id"] for item in (await api.json("/api/v1/events", **wanted))["items"]] == events
