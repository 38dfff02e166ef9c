"""Members, proposals and loans over HTTP."""

import asyncio
from operator import itemgetter

from stellar_sdk import MuxedAccount

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.xdr import u32, u64
from tests.dao.reading import ANA, BO, CY, DAO, DUE, OTHER_DAO, OTHER_TOKEN, TOKEN, like, place_of


async def test_a_member_has_every_field_and_a_name_as_it_was_registered(dao):
    dao.found(ANA, BO)
    dao.emit("name_reg", xdr.string(b"a\\x41\0\xff'%s"), ANA)
    dao.emit("staked", ANA, 2**100, 2**100)
    dao.emit("delegate", ANA, BO)
    dao.emit("interest", 10, 2, TOKEN)
    dao.emit("interest", 6, 2, OTHER_TOKEN)
    dao.emit("exited", BO, 900)
    ledger = await dao.fold()

    assert await dao.json("/api/members") == [
        {
            "address": ANA, "name": "a\\x41\0\ufffd'%s", "joined_ledger": ledger, "contribution": "1000",
            "stake": str(2**100), "delegate": BO, "exited": False, "exit_share": None, "exited_ledger": None,
            "pending_claimed": "0", "pending_yield": "5", "pending_yield_by_asset": {OTHER_TOKEN: "3"},
            "yield_is_exact": True, "has_active_loan": False, "defaults_count": 0,
            "updated_at": "2026-01-01T00:00:05.000Z",
        }
    ]  # fmt: skip
    dao.emit("interest", 7, 1, TOKEN)
    await dao.fold()
    like(await dao.json(f"/api/members/{BO}"), exited=True, exit_share="900", pending_yield="0")
    assert await dao.status(f"/api/members/{CY}") == await dao.status(f"/api/members/{CY}/summary") == 404


async def test_every_member_is_reachable_though_all_joined_in_one_ledger(dao):
    members = [xdr.account(number) for number in range(205)]
    dao.found(*members)
    first = await dao.fold()
    dao.emit("joined", late := xdr.account(999), 1)
    await dao.fold()

    found = await dao.walk("/api/members", place_of, limit=200)
    assert [each["address"] for each in found] == [late, *sorted(members, reverse=True)]
    assert len(await dao.json("/api/members")) == 50
    assert await dao.json("/api/members", before=first) == []


async def test_contract_muxed_and_lower_case_addresses_find_their_member(dao):
    dao.found(ANA, OTHER_DAO)
    dao.lend(0, OTHER_DAO)
    await dao.fold()

    for given, meant in [(OTHER_DAO, OTHER_DAO), (MuxedAccount(ANA, 7).account_muxed, ANA), (ANA.lower(), ANA)]:
        like(await dao.json(f"/api/members/{given}"), address=meant)
        like(await dao.json(f"/api/members/{given}/summary"), address=meant)
        assert (await dao.column(f"/api/members/{given}/activity", "data"))[-1] == [meant, "1000"]
    assert await dao.column("/api/loans", borrower=OTHER_DAO) == [0]


async def test_id_zero_exists_and_an_id_too_large_is_simply_absent(dao):
    dao.found(ANA, BO)
    for number in range(3):
        dao.lend(number)
        dao.emit("tre_prop", u32(number), 5, CY, False)
    await dao.fold()

    for path in ("/api/loans", "/api/proposals/loan", "/api/proposals/treasury"):
        like(await dao.json(f"{path}/0"), id=0)
        assert await dao.column(path, after=0, order="asc") == [1, 2]
        assert await dao.column(path, after=0) == [2, 1]
        assert await dao.column(path, before=0) == await dao.column(path, after=10**30) == []
        assert [each["id"] for each in await dao.walk(path, itemgetter("id"), limit=2)] == [2, 1, 0]
        assert [await dao.status(f"{path}/{number}") for number in (3, 2**31, 10**30)] == [404] * 3
    assert await dao.json(f"/api/loans/{10**30}/timeline") == {"timeline": [], "truncated": False, "total": 0}


async def test_a_loan_shows_its_progress_and_filters_combine(dao):
    dao.found(ANA, BO)
    for number, borrower in enumerate([ANA, ANA, BO]):
        dao.lend(number, borrower, due=DUE)
    dao.emit("interest", 10, 2, TOKEN)
    dao.emit("loan_rpy", u32(0), ANA, 70, TOKEN, same_operation=True)
    dao.emit("loan_dflt", u32(1), ANA, 5)
    ledger = await dao.fold()

    assert await dao.json("/api/loans/0") == {
        "id": 0, "proposal_id": 0, "borrower": ANA, "status": "active", "asset": TOKEN, "amount": "100",
        "outstanding": "70", "total_repayment": "110", "total_is": "exact", "interest_charge": "10",
        "late_penalty": "0", "repaid_amount": "40", "repayment_progress_bps": 3636,
        "due_time": "2033-05-18T03:33:20.000Z", "due_time_is": "published", "approved_ledger": ledger,
        "repaid_ledger": None, "defaulted_ledger": None, "updated_at": "2026-01-01T00:00:05.000Z",
    }  # fmt: skip
    like(await dao.json("/api/loans/2"), total_is="provisional")
    assert await dao.column("/api/loans", status="active", borrower="") == [2, 0]
    assert await dao.column("/api/loans", status="active", borrower=ANA) == [0]


async def test_a_due_time_that_comes_from_a_setting_says_so(dao):
    dao.found(ANA, BO)
    dao.lend(0)
    await dao.fold(max_loan_duration="60")
    like(await dao.json("/api/loans/0"), due_time="2026-01-01T00:01:05.000Z", due_time_is="from_setting")


async def test_the_summary_has_the_same_shapes_as_every_other_route(dao):
    dao.found(ANA, BO, CY, fee=2**80)
    dao.emit("staked", ANA, 7, 7)
    for number in range(101):
        dao.lend(number, amount=2**70, total=2**70 + 1, due=DUE, asset=OTHER_TOKEN if number == 2 else TOKEN)
    dao.emit("loan_rpy", u32(0), ANA, 0, TOKEN)
    dao.emit("loan_dflt", u32(1), ANA, 0)
    dao.emit("loan_dflt", u32(2), ANA, 0)
    await dao.fold()

    response = await dao.api.get(f"/api/members/{ANA}/summary")
    assert response.headers["cache-control"] == "private, no-cache"
    like(
        response.json(),
        member=await dao.json(f"/api/members/{ANA}"),
        loans=await dao.json("/api/loans", limit=100),
        loans_total_count=101,
        loans_truncated=True,
        unread_notifications=1 + 2 * 101 + 3,
        position={
            "contribution_share_bps": "3333", "stake_share_bps": "10000", "repaid_loans_count": 1,
            "defaulted_loans_count": 2, "defaulted_loans_value": str(2**70 + 1),
        },
    )  # fmt: skip
    dao.emit("exited", ANA, 1)
    await dao.fold()
    like((await dao.json(f"/api/members/{ANA}/summary"))["position"], contribution_share_bps="0", stake_share_bps="0")


async def test_expired_and_cancelled_show_as_old_clients_know_them_beside_the_outcome(dao):
    dao.found(ANA, BO)
    for number in range(4):
        dao.emit("loan_req", u32(number), ANA, 100, 110, TOKEN)
    for number in (3, 4, 5):
        dao.emit("tre_prop", u32(number), 5, CY, False)
    dao.emit("loan_rej", u32(0), 0, 0)
    dao.emit("loan_exp", u32(1), ANA)
    for number in (2, 3, 4):
        dao.emit("prop_canc", u32(number), u64(1))
    dao.emit("tre_exp", u32(5), ANA)
    await dao.fold()

    async def statuses(kind, **params):
        rows = await dao.json(f"/api/proposals/{kind}", **params)
        return list(map(itemgetter("id", "status", "outcome", "maybe_cancelled"), rows))

    loans = await statuses("loan")
    assert loans == [
        (3, "pending", "pending", True),
        (2, "cancelled", "cancelled", False),
        (1, "rejected", "expired", False),
        (0, "rejected", "rejected", False),
    ]
    assert await statuses("loan", status="rejected") == loans[2:]
    assert await statuses("loan", status="rejected", order="asc", limit=1) == loans[3:]
    assert await statuses("treasury", status="rejected") == [
        (5, "rejected", "expired", False),
        (4, "rejected", "cancelled", False),
    ]


async def test_a_revealed_ballot_counts_once_at_its_weight_until_a_tally_disagrees(dao):
    dao.found(ANA, BO)
    dao.emit("staked", ANA, 300, 300)
    dao.emit("tre_prop", u32(0), 5, CY, True)
    dao.emit("revealed", u32(0), ANA, True)
    dao.emit("tre_vote", u32(0), ANA, True, same_operation=True)
    await dao.fold()
    like(await dao.json("/api/proposals/treasury/0"), votes_for="4", voter_count=1, tallies_weighted=True)

    dao.emit("tre_rej", u32(0), 9, 9)
    await dao.fold()
    like(await dao.json("/api/proposals/treasury/0"), votes_for="9", tallies_weighted=False)
    like(await dao.json("/api/stats"), failedChecks=["tallies"])


async def test_two_daos_never_blend_and_the_first_configured_is_the_default(dao):
    dao.found(ANA, BO)
    dao.found(CY, contract=OTHER_DAO)
    lent = dao.lend(0)
    other = dao.emit("loan_req", u32(0), ANA, 7, 8, contract=OTHER_DAO)
    await dao.fold(OTHER_DAO, DAO)

    assert await dao.column("/api/members", "address") == [CY]
    assert await dao.column("/api/loans/0/timeline") == [other]
    assert await dao.column("/api/loans/0/timeline", contract=DAO) == lent
    for path in ("/api/events", "/api/admin/log", f"/api/members/{ANA}/activity"):
        assert set(await dao.column(path, "contract_id")) == {OTHER_DAO}
        assert set(await dao.column(path, "contract_id", contract=DAO)) == {DAO}
    assert list((await dao.json("/api/stats"))["contracts"]) == [OTHER_DAO, DAO]


async def test_an_unknown_dao_and_one_that_is_not_folded_yet_read_as_empty(dao):
    lists = [
        "members", "loans", "proposals/loan", "proposals/treasury", "events", "admin/log", "interest", "documents",
        "loans/0/timeline", "proposals/treasury/0/timeline", f"members/{ANA}/activity",
    ]  # fmt: skip

    async def is_empty(**params):
        assert [await dao.column(f"/api/{path}", **params) for path in lists] == [[]] * len(lists)
        assert await dao.column("/api/events", decode_error="true", **params) == []
        assert await dao.json("/api/stats/history", **params) == {"data": []}
        assert (await dao.api.get(f"/api/members/{ANA}/summary", params=params)).status_code == 404
        like(await dao.json("/api/stats", **params), totalMembers=0, lastIndexedLedger=None, indexerStale=False)

    await is_empty()
    dao.found(ANA)
    await dao.fold()
    await is_empty(contract=OTHER_DAO)
    await is_empty(contract="\0'; --")


async def test_a_parameter_that_breaks_its_rule_is_refused_and_never_cached(dao):
    refused = [
        *(f"loans?limit={text}" for text in (0, 201, "abc")),
        *(f"loans/{text}" for text in ("abc", -1, 1.5, "1e3")),
        "loans?before=", "loans?before=1&after=0", "loans?order=up", "loans?status=", "loans?borrower=G",
        "proposals/treasury?status=approved", "members/x", "members?before=1-x", f"members/{ANA}/activity?symbol=init",
        "events?before=1-2", "events?before=5&after=1", "events?from_ledger=2&to_ledger=1", "events?from_ledger=",
        "events?from_ledger=0&to_ledger=10001", "events?symbol=%00", "admin/log?symbol=joined", "interest?before=x",
        "documents?proposal_id=0", "documents?kind=Loan",
    ]  # fmt: skip
    for url in refused:
        response = await dao.api.get(f"/api/{url}")
        assert (response.status_code, response.headers["cache-control"]) == (400, "no-store"), url
    assert (await dao.api.get("/api/loans/0")).headers["cache-control"] == "no-store"
    assert await dao.status("/api/events?limit=&unknown=1&from_ledger=0&to_ledger=10000") == 200


async def test_requests_that_share_a_statement_each_get_their_own_answer(dao):
    members = [xdr.account(number) for number in range(100, 140)]
    dao.found(*members[::2])
    await dao.fold()

    answers = await asyncio.gather(*(dao.api.get(f"/api/members/{member}") for member in members))
    assert [answer.json()["address"] for answer in answers[::2]] == members[::2]
    assert {answer.status_code for answer in answers[1::2]} == {404}
