"""Totals, daily figures and lag over HTTP."""

import asyncio
from datetime import UTC, date, datetime

from ledgerfold.indexer.simulator.xdr import u32
from ledgerfold.indexer.watchlist import accept_gaps
from ledgerfold.readmodel.dao import dao as projection
from tests.api.serving import serving
from tests.dao.reading import ANA, BO, CY, DAO, DUE, OTHER_TOKEN, TOKEN, like
from tests.indexing import until

DAY = 17_280  # ledgers


async def test_totals_are_in_the_base_token_and_other_assets_are_apart(dao):
    dao.found(ANA, BO, CY)
    dao.emit("staked", ANA, 500, 500)
    dao.emit("exited", CY, 1)
    dao.lend(0, due=DUE)
    dao.lend(1, amount=7, total=8, due=DUE, asset=OTHER_TOKEN)
    dao.emit("loan_dflt", u32(0), ANA, 0)
    dao.emit("joined", True)
    await dao.fold()

    stats = await dao.json("/api/stats")
    like(
        stats, totalMembers=3, activeMembers=2, totalLoans=2, activeLoans=1, defaultedLoans=1, totalStaked="500",
        totalContribution="2000", stakingRatio=0.25, principalLent="100", valueDefaulted="110", inexactDefaults=1,
        totalDefaultedValue="110", baseToken=TOKEN, historyWhole=True, quarantinedEvents=1, reorgHalt=None,
    )  # fmt: skip
    assert list(stats["totalsByAsset"]) == [OTHER_TOKEN]
    assert "contracts" not in stats
    like(stats["totalsByAsset"][OTHER_TOKEN], principalLent="7", valueDefaulted="0")
    assert (await dao.json("/api/stats/history", asset=OTHER_TOKEN))["data"][0]["principalLent"] == "7"


async def test_history_fills_quiet_days_through_today(dao):
    dao.found(ANA, BO)
    for number in range(3):
        dao.lend(number)
    dao.chain.close(2 * DAY)
    dao.emit("loan_dflt", u32(0), ANA, 0)
    await dao.fold()

    today = datetime.now(UTC).date()
    days = (await dao.json("/api/stats/history"))["data"]
    like(days[0], date="2026-01-01", principalLent="300", defaults=0, cumulativeDefaultRatePercent=0)
    like(days[1], date="2026-01-02", principalLent="0", principalRepaid="0", valueDefaulted="0")
    like(days[2], defaults=1, valueDefaulted="110", cumulativeDefaultRatePercent=33.3333)
    assert today <= date.fromisoformat(days[-1]["date"]) <= datetime.now(UTC).date()


async def test_a_read_just_after_a_change_shows_it(dao):
    dao.found(ANA, BO)
    for count in (1, 2):
        dao.lend(count - 1)
        await dao.fold()
        like(await dao.json("/api/stats"), totalLoans=count)
        like((await dao.json("/api/stats/history"))["data"][0], loansOriginated=count)


async def test_many_simultaneous_callers_all_get_the_stats(dao):
    dao.found(ANA)
    await dao.fold()
    answers = await asyncio.gather(*(dao.json("/api/stats") for _ in range(40)))
    assert [answer["totalMembers"] for answer in answers] == [1] * 40


async def test_the_last_stats_are_served_as_stale_while_the_database_is_away(dao, relay):
    dao.found(ANA)
    await dao.fold()
    async with serving(relay.conninfo, [projection], connection_timeout=0.3) as api:
        await api.until_migrated()
        fresh = await api.get("/api/stats")
        relay.cut()
        stale = await api.get("/api/stats")
        assert (await api.get("/api/stats", params={"contract": DAO})).status_code == 503

    assert (stale.status_code, stale.json()) == (200, fresh.json())
    assert [each.headers.get("x-data-stale") for each in (fresh, stale)] == [None, "true"]


async def test_a_quiet_dao_that_is_caught_up_has_no_lag(dao):
    await dao.indexer.watch({DAO: ["dao"]})
    assert await dao.column("/api/contracts", "status") == ["cold_start"]
    dao.found(ANA)
    dao.chain.close(500)
    tip = await dao.fold()

    lag = {"lastIndexedLedger": tip, "observedTipLedger": tip, "ledgersBehind": 0}
    like(await dao.json("/api/stats"), **lag, estimatedLagSeconds=0, indexerStale=False)
    [contract] = await dao.json("/api/contracts")
    like(contract, **lag, contractId=DAO, status="ok", stale=False, reorgDetected=False)

    await dao.indexer.database.rows("update ledgerfold.watches set polled_at = now() - interval '1 hour'")
    like(await dao.json("/api/stats"), indexerStale=True)
    assert await dao.column("/api/contracts", "status") == ["stale"]


async def test_a_late_start_is_reported_and_proposal_totals_reach_the_newest_id(dao):
    dao.emit("joined", ANA, 1)
    dao.emit("loan_req", u32(7), ANA, 100, 110)
    dao.emit("tre_prop", u32(4), 5, CY, False)
    await dao.fold()

    like(await dao.json("/api/stats"), totalLoanProposals=8, totalTreasuryProposals=5, historyWhole=False)
    like(await dao.json("/api/proposals/loan/7"), tallies_weighted=False, asset=None)
    like(await dao.json(f"/api/members/{ANA}"), yield_is_exact=False)


async def test_an_accepted_gap_is_reported_and_makes_history_not_whole(dao):
    dao.found(ANA)
    dao.emit("loan_req", u32(0), ANA, 100, 110)
    last = await dao.fold()
    dao.chain.retention = 10
    dao.chain.close(100)

    async def has_gap():
        return (await dao.json("/api/stats"))["gaps"]

    dao.indexer.start()
    await until(has_gap)
    await accept_gaps(dao.indexer.database)
    await dao.indexer.catch_up()

    stats = await dao.json("/api/stats")
    assert stats["historyWhole"] is False
    like(stats["gaps"][0], fromLedger=last + 1, accepted=True)
    like(await dao.json("/api/proposals/loan/0"), tallies_weighted=False)
