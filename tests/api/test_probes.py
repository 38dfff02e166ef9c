import asyncio
import re

import pytest

from ledgerfold.indexer import watchlist
from ledgerfold.indexer.continuity import Reorg, halt
from ledgerfold.indexer.recovery import Recovery, recover
from ledgerfold.indexer.simulator import Fault, xdr
from ledgerfold.indexer.stellar.position import ORIGIN, end_of
from ledgerfold.readmodel import builds
from ledgerfold.readmodel.dao import dao
from ledgerfold.readmodel.sharing import SharedReading
from ledgerfold.readmodel.status import Filling, read_status
from ledgerfold.readmodel.token import token
from ledgerfold.schema import counters
from ledgerfold.schema.leases import Lease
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
        "webhooks": [],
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
    assert (await read_status(database)).projections[0].filling is None, "nobody is filling it"
    status = await Lease(database, "rebuild:token").run(lambda: read_status(database))
    assert (status.folded_ledger, status.projections[0].deployments[0].lag) == (chain.latest - 2, 2)
    assert status.projections[0].filling == Filling(token.version, 0, chain.latest - chain.oldest + 1)
    assert (await api.json("/ready"))["estimatedLagSeconds"] == (7 + 2) * 5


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


async def test_the_api_publishes_the_rate_limits_that_a_worker_met(api, indexer, node):
    node.fail(Fault.RATE_LIMIT, times=2, method="getEvents")
    node.fail(Fault.UNAVAILABLE, times=1, method="getEvents")
    await fold(indexer)
    assert await api.metric("rpc_rate_limit_retries_total", "ourdao", operation="getEvents") == 2


async def test_only_a_finished_rebuild_is_counted_and_timed(api, indexer, database):
    await fold(indexer)
    await builds.create_build(database, token)
    assert await api.metric("reindex_runs_total", "ourdao") == 0
    await indexer.reindex()
    assert await api.metric("reindex_runs_total", "ourdao") == 1
    async with database.connection() as connection:
        await counters.observe(connection, "rebuild_seconds", 5000)
    buckets = [await api.metric("reindex_duration_seconds_bucket", "ourdao", le=le) for le in ("3600", "+Inf")]
    assert buckets == [1, 2]
    assert await api.metric("reindex_duration_seconds_sum", "ourdao") > 5000


async def test_last_indexed_ledger_is_the_same_on_ready_stats_and_contracts(api, indexer, chain, database):
    indexer.projections = [dao, token]
    await fold(indexer, {TOKEN: ["dao", "token"]})
    for projection, ledger in [("token", chain.latest - 1), ("dao", chain.latest - 2)]:
        build = await builds.live_build(database, projection)
        await database.rows(
            "update ledgerfold.checkpoints set through = %s where build = %s", [end_of(ledger), build.id]
        )
        answers = [await api.json("/ready"), await api.json("/api/stats"), *await api.json("/api/contracts")]
        lags = [(each["lastIndexedLedger"], each["ledgersBehind"]) for each in answers]
        assert lags == [(ledger, chain.latest - ledger)] * 3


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


async def test_ready_has_what_the_frontend_reads_when_it_is_ready_and_when_it_is_not(api, indexer, chain, database):
    await fold(indexer)
    keys = ("ready", "indexerStale", "estimatedLagSeconds", "lastIndexedLedger")
    assert [(await api.json("/frontend/ready"))[key] for key in keys] == [True, False, 0, chain.latest]
    await database.rows("update ledgerfold.watches set polled_at = now() - interval '1 hour'")
    stale = (await api.get("/frontend/ready")).json()
    assert [stale[key] for key in (*keys, "staleAfterMs")] == [False, True, 0, chain.latest, 120_000]
    await halt(database, Reorg(5, "The hash differs."))
    reorg = (await api.get("/ready")).json()["reorg"]
    assert re.fullmatch(r"[0-9-]{10}T[0-9:]{8}\.[0-9]{3}Z", reorg.pop("detectedAt"))
    assert reorg == {"contractId": TOKEN, "lastLedger": 5, "detail": "The hash differs."}


async def test_a_failed_self_check_shows_for_its_deployment(api, indexer, chain):
    indexer.projections = [dao]
    for members in (5, 7):
        last = chain.emit(TOKEN, [xdr.symbol("interest")], xdr.vec(xdr.i128(10), xdr.i128(members)))
    chain.close()
    await indexer.watch({TOKEN: ["dao"], OTHER: ["dao"]})
    await indexer.catch_up()
    failing, sound = (await api.json("/api/v1/status"))["projections"][0]["deployments"]
    [check] = failing["failedChecks"]
    name = check.pop("name")
    assert (check, sound["failedChecks"]) == ({"count": 2, "eventId": last, "ours": "5", "published": "7"}, [])
    assert await api.metric("failed_checks", projection="dao", contract=TOKEN, check=name) == 2


@pytest.mark.parametrize("watched", [TOKEN, "all"])
async def test_an_event_that_an_operator_has_closed_no_longer_counts_as_quarantined(api, indexer, database, watched):
    bad = [indexer.chain.emit(TOKEN, [xdr.symbol("transfer")], xdr.u32(1)) for _ in range(3)]
    await fold(indexer, {watched: ["token"]})
    assert await api.metric("quarantined_events", projection="token", contract=watched) == 3
    close = "update ledgerfold.failures set resolved_at = now(), resolution = 'ignored' where event_id = %s"
    await database.rows(close, bad[:1])
    assert await api.metric("quarantined_events", projection="token", contract=watched) == 2


async def test_the_first_request_waits_for_the_migration(database_url):
    async with serving(database_url) as api:
        assert await reason(api) is None


async def test_a_database_that_goes_away_is_unreachable_and_not_slow(relay):
    async with serving(relay.conninfo, ready_timeout=0.3) as api:
        await api.until_migrated()
        relay.cut()
        assert [await reason(api) for _ in range(2)] == ["postgres_unreachable"] * 2


async def test_simultaneous_callers_of_stats_are_all_answered_even_by_a_pool_of_one(database, database_url):
    async with serving(database_url, pool_size=1) as api:
        answers = await asyncio.gather(*(api.get("/api/stats") for _ in range(30)))
        assert [each.status_code for each in answers] == [200] * 30


async def test_an_imported_range_is_an_accepted_gap_that_says_so(api, indexer, chain, database):
    await fold(indexer)
    await database.rows("update ledgerfold.coverage set kind = 'imported'")
    gap = {"fromLedger": chain.oldest, "toLedger": chain.latest, "accepted": True, "imported": True}
    assert ((await api.json("/api/v1/status"))["contracts"][0]["gaps"], await reason(api)) == ([gap], None)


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


async def test_a_failing_rpc_shows_at_once_and_fails_readiness_only_when_the_data_is_stale(api, database, indexer):
    await fold(indexer)
    await database.rows("update ledgerfold.watches set error = 'http://node.internal is unreachable'")
    assert ((found := await api.json("/ready"))["ready"], found["rpcFailing"]) == (True, True)
    await database.rows("update ledgerfold.watches set polled_at = now() - interval '1 hour'")
    assert (await reason(api), "node.internal" in (await api.get("/ready")).text) == ("rpc_failing", False)


async def test_tables_from_before_a_reorg_are_not_ready_until_they_are_rebuilt(api, database, indexer):
    await fold(indexer)
    await halt(database, Reorg(5, "The hash differs."))
    await recover(database, Recovery(0, ORIGIN, 1, 0, None))
    assert await reason(api) == "projection_halted"
    await indexer.reindex()
    assert await reason(api) is None


async def test_a_build_that_only_an_older_worker_is_left_for_is_not_ready(api, database, indexer):
    await fold(indexer)
    await database.rows("update ledgerfold.builds set version = 2")
    indexer.start()
    assert await indexer.run_until(lambda: reason(api)) == "projection_halted"
    assert "no running worker is newer than version 1" in (await api.json("/api/v1/status"))["projections"][0]["error"]
