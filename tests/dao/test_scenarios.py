"""The worked histories of every generation, as deployments of one chain, read over HTTP."""

from operator import itemgetter

import pytest

from ledgerfold.indexer.simulator import xdr
from tests.dao.reading import place_of
from tests.dao.scenarios import SCENARIOS, chain_of
from tests.indexing import needs_shared

pytestmark = needs_shared


@pytest.fixture
def scenarios():
    return {xdr.contract(100 + number): scenario for number, scenario in enumerate(SCENARIOS)}


@pytest.fixture
def chain(scenarios):
    return chain_of(scenarios)


def totals(stats):
    names = {
        "interest_collected": "interestCollected",
        "principal_lent": "principalLent",
        "principal_repaid": "principalRepaid",
        "value_defaulted": "valueDefaulted",
    }
    return {stored: stats[served] for stored, served in names.items()}


async def served(dao, contract, members):
    """What the routes give, under the names that a scenario uses."""

    async def oldest_first(path, cursor="id"):
        return (await dao.walk(path, itemgetter(cursor), contract=contract, limit=2))[::-1]

    stats = await dao.json("/api/stats", contract=contract)
    assert (stats["totalMembers"], stats["quarantinedEvents"], stats["failedChecks"]) == (len(members), 0, [])
    rows = [await dao.json(f"/api/members/{each['address']}", contract=contract) for each in members]
    listed = await dao.walk("/api/members", place_of, contract=contract, limit=2)
    assert listed == sorted(
        (row for row in rows if not row["exited"]), key=itemgetter("joined_ledger", "address"), reverse=True
    )
    days = [
        {
            "day": day["date"],
            "loans_originated": day["loansOriginated"],
            "principal_lent": day["principalLent"],
            "principal_repaid": day["principalRepaid"],
            "defaults_count": day["defaults"],
            "value_defaulted": day["valueDefaulted"],
        }
        for day in (await dao.json("/api/stats/history", contract=contract))["data"]
        if day["loansOriginated"] or day["defaults"] or day["principalRepaid"] != "0"
    ]
    loans = await dao.json("/api/loans", contract=contract, order="asc")
    return {
        "members": rows,
        "loans": [row | {"due_time": row["due_time"] and row["due_time"].replace(".000", "")} for row in loans],
        **{
            f"{kind}_proposals": [
                row | {"status": row["outcome"]} for row in await oldest_first(f"/api/proposals/{kind}")
            ]
            for kind in ("loan", "treasury")
        },
        "documents": await oldest_first("/api/documents", "event_id"),
        "interest_distributions": await oldest_first("/api/interest", "event_id"),
        "daily_loan_stats": days,
        "totals": totals(stats),
        "totals_by_asset": {asset: totals(each) for asset, each in stats["totalsByAsset"].items()},
    }


def narrowed(found, expected):
    """An expected row lists only some of its columns."""
    if not isinstance(found, list) or len(found) != len(expected):
        return found
    return [{name: row[name] for name in wanted} for row, wanted in zip(found, expected, strict=True)]


@pytest.mark.parametrize("page_size", [1, 7, 10_000])
async def test_every_history_gives_its_rows_and_the_same_after_a_reindex(dao, scenarios, page_size):
    dao.indexer.configure(page_limit=page_size)
    await dao.fold(*scenarios)

    async def everything():
        return {each: await served(dao, each, scenarios[each]["expect"]["members"]) for each in scenarios}

    before = await everything()
    assert len(before) == 16
    for contract, scenario in scenarios.items():
        empty = {"documents": [], "interest_distributions": [], "daily_loan_stats": [], "totals_by_asset": {}}
        expected = empty | scenario["expect"]
        found = {table: narrowed(before[contract][table], rows) for table, rows in expected.items()}
        assert found == expected, scenario["name"]

    await dao.indexer.reindex()
    assert await everything() == before
