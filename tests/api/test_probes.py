import asyncio

from ledgerfold.indexer import watchlist
from ledgerfold.indexer.continuity import Reorg, halt
from ledgerfold.indexer.simulator import Fault
from ledgerfold.indexer.stellar.position import end_of
from ledgerfold.readmodel import builds
from ledgerfold.readmodel.state import SharedReading
from ledgerfold.readmodel.status import Filling, read_status
from ledgerfold.readmodel.token import token
from tests.api.serving import OTHER, TOKEN, serving, transfer


async def fold(indexer, wanted=None):
    transfer(indexer.chain)
    indexer.chain.close(3)
    await indexer.watch(wanted or {TOKEN: ["token"]})
    await indexer.catch_up()


async def reason(api):
    response = await api.get("/ready")
    assert response.status_code == (503 if "reason" in response.json() else 200)
    return response.json().get("reason")


async def test_a_cold_start_is_ready_and_says_that_no_worker_is_alive(api, indexer):
    await indexer.watch({TOKEN: ["token"]})
    unknown = ["lastIndexedLedger", "observedTipLedger", "ledgersBehind", "estimatedLagSeconds", "secondsSinceUpdate"]
    assert await api.json("/ready") == dict.fromkeys(unknown) | {
        "status": "ready", "ready": True, "indexer": "cold_start", "indexerStale": False, "workerAlive": False,
    }  # fmt: skip
    assert (await api.json("/api/v1/status"))["foldedLedger"] is None


async def test_a_quiet_contract_that_is_caught_up_has_no_lag(api, indexer, chain):
    await indexer.watch({TOKEN: ["token"]})
    indexer.start()
    await fold(indexer)
    status, tip = await api.json("/api/v1/status"), chain.latest
    assert status["contracts"][0].pop("secondsSincePoll") is not None
    ledgers = {"contractId": TOKEN, "dropped": False, "fromLedger": chain.oldest, "toLedger": tip, "lag": 0}
    assert status == {
        "network": chain.passphrase, "workerAlive": True, "reorg": None, "latestLedger": tip, "foldedLedger": tip,
        "contracts": [ledgers | {"projections": ["token"], "latestLedger": tip, "gaps": [], "error": None}],
        "projections": [{
            "name": "token", "version": token.version, "error": None, "quarantined": 0, "filling": None,
            "deployments": [ledgers | {"checkpoint": end_of(tip), "quarantined": 0, "failedChecks": []}],
        }],
    }  # fmt: skip
    ready = await api.json("/ready")
    assert (ready["indexer"], ready["lastIndexedLedger"], ready["ledgersBehind"]) == ("ok", tip, 0)
    assert await api.metric("lag_ledgers", contract=TOKEN) == 0


async def test_lag_and_a_build_being_filled_are_counted_in_ledgers(api, indexer, chain, database):
    await fold(indexer)
    await database.rows("update ledgerfold.watches set latest_ledger = latest_ledger + 7")
    await database.rows("update ledgerfold.checkpoints set through = %s", [end_of(chain.latest - 2)])
    await builds.create_build(database, token)
    status = await read_status(database)
    assert (status.folded_ledger, status.projections[0].deployments[0].lag) == (chain.latest - 2, 2)
    assert status.projections[0].filling == Filling(token.version, 0, chain.latest - chain.oldest + 1)
    assert (await api.json("/ready"))["estimatedLagSeconds"] == 35


async def test_a_contract_that_rides_on_all_is_as_fresh_as_all_and_a_dropped_one_counts_for_nothing(
    api, indexer, chain, database
):
    await fold(indexer, {OTHER: ["token"]})
    await database.rows("update ledgerfold.watches set polled_at = now() - interval '1 hour'")
    await fold(indexer, {"all": [], TOKEN: ["token"]})
    status = await read_status(database)
    assert {each.contract_id: each.lag for each in status.contracts} == {"all": 0, TOKEN: 0, OTHER: None}
    assert (status.folded_ledger, await reason(api)) == (chain.latest, None)


async def test_ready_gives_the_gravest_reason(api, indexer, database):
    await fold(indexer)
    await database.rows("update ledgerfold.watches set polled_at = now() - interval '1 hour'")
    assert await reason(api) == "indexer_stale"
    await builds.note_error(database, "token", "Postgres refused a write")
    assert (await reason(api), await api.metric("projection_halted", projection="token")) == ("projection_halted", 1)
    await halt(database, Reorg(5, "The hash differs."))
    assert (await reason(api), await api.metric("reorg_halted")) == ("reorg_detected", 1)
    assert len(await api.event_ids()) == 1


async def test_a_failing_rpc_is_not_ready_even_before_the_first_page(api, indexer, node):
    node.fail(Fault.UNAVAILABLE, times=10_000, method=None)
    await indexer.watch({TOKEN: []})
    assert await indexer.run_until(lambda: reason(api)) == "rpc_failing"
    node.recover()
    await fold(indexer)
    assert await reason(api) is None


async def test_a_gap_is_not_ready_until_it_is_accepted_and_stays_visible(api, indexer, chain, database):
    indexer.configure(start_ledger=chain.oldest - 10)
    await indexer.watch({TOKEN: ["token"]})
    await indexer.run_until(lambda: api.metric("gaps", contract=TOKEN, state="open"))
    assert await reason(api) == "history_gap"
    await watchlist.accept_gaps(database)
    await fold(indexer)
    gaps = [{"fromLedger": chain.oldest - 10, "toLedger": chain.oldest - 1, "accepted": True}]
    assert (await api.json("/api/v1/status"))["contracts"][0]["gaps"] == gaps
    assert (await api.json("/api/v1/models/token/accounts"))["coverage"]["gaps"] == gaps
    assert await reason(api) is None


async def test_the_api_starts_without_its_database_and_recovers(relay):
    relay.cut()
    async with serving(relay.conninfo) as api:
        assert (await api.json("/health"))["status"] == "ok"
        assert (await reason(api), await api.metric("database_up")) == ("postgres_unreachable", 0)
        for path in ("events", "status", "models/token/accounts"):
            assert await api.refusal(f"/api/v1/{path}") == (503, "DATABASE_UNAVAILABLE", "The database is unavailable.")
        relay.up = True
        await api.until_migrated()
        assert await reason(api) is None


async def test_a_slow_database_is_a_timeout(database, database_url):
    async with serving(database_url, ready_timeout=0.3, statement_timeout=0.6) as api:
        await api.until_migrated()
        async with database.transaction() as connection:
            await connection.execute("lock ledgerfold.builds")
            await database.rows("select pg_current_xact_id()")
            assert await reason(api) == "postgres_timeout"
            assert (await api.refusal("/api/v1/events"))[:2] == (503, "SERVICE_UNAVAILABLE")
        await api.until_migrated()


async def test_callers_share_a_reading_but_never_one_that_began_before_they_asked():
    began, finish = asyncio.Queue(), asyncio.Event()
    readings = iter(range(10))

    async def read():
        began.put_nowait(number := next(readings))
        await finish.wait()
        return number

    shared = SharedReading(read)
    first = asyncio.create_task(shared())
    await began.get()
    leaver, *later = [asyncio.create_task(shared()) for _ in range(4)]
    await asyncio.sleep(0)
    leaver.cancel()
    finish.set()
    assert await asyncio.gather(first, *later) == [0, 1, 1, 1]
