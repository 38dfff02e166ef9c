"""Events, timelines and history over HTTP."""

from operator import itemgetter

from hypothesis import given
from hypothesis import strategies as st

from ledgerfold.api.dao.reads.entries import event_of
from ledgerfold.indexer.feed import Feed
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.xdr import u32
from ledgerfold.indexer.stellar.values import escape, unescape
from tests.dao.reading import ANA, BO, CY, DAO, like

LIVE, HISTORICAL = (f"public, max-age={seconds}, must-revalidate" for seconds in (5, 3600))


@given(st.lists(st.binary(max_size=3) | st.sampled_from([b"\\", b"x41", b"\0", "é".encode()])).map(b"".join))
def test_stored_text_turns_back_into_what_the_chain_had(raw):
    assert unescape(escape(raw)) == raw.decode(errors="replace")


async def test_an_event_is_in_the_json_of_ourdao_backend_whatever_its_symbol(dao):
    dao.found(ANA)
    value = xdr.struct(blob=xdr.binary(b"\x01\xff"), text=xdr.string(b"\\\xff"), big=xdr.u64(7), small=u32(7))
    event_id = dao.chain.emit(DAO, [xdr.string("odd\\one")], value)
    dao.chain.emit(DAO, [xdr.symbol("paused")], xdr.void())
    ledger = await dao.fold()

    assert await dao.json("/api/events", symbol="odd\\one") == {
        "events": [
            {
                "id": event_id, "ledger": ledger, "contract_id": DAO, "symbol": "odd\\one", "topics": ["odd\\one"],
                "data": [{"blob": {"0": 1, "1": 255}, "text": "\\\ufffd", "big": "7", "small": 7}],
                "tx_hash": dao.chain.events[2]["txHash"], "decode_error": None,
                "closed_at": "2026-01-01T00:00:05.000Z", "created_at": "2026-01-01T00:00:05.000Z",
            }
        ],
        "nextCursor": event_id,
    }  # fmt: skip
    assert await dao.column("/api/admin/log", "data", symbol="paused") == [[None]]
    assert await dao.json("/api/events", symbol="absent") == {"events": []}

    raw = (await dao.indexer.logged())[0]
    raw.type, raw.tx_hash = "imported", "0" * 64
    assert (event_of(raw).imported, event_of(raw).tx_hash) == (True, None)


async def test_following_the_cursor_visits_each_event_once_in_either_order(dao):
    ids, ledgers = [], []
    for _ in range(3):
        ids += [dao.emit("joined", ANA, 1, same_operation=number == 1) for number in range(3)]
        ledgers.append(dao.chain.close())
    await dao.fold()

    for order, side, expected in [("asc", "after", ids), ("desc", "before", ids[::-1])]:
        seen, params = [], {"order": order, "limit": 2}
        while (page := await dao.json("/api/events", **params))["events"]:
            seen += [event["id"] for event in page["events"]]
            params[side] = page["nextCursor"]
        assert (seen, page) == (expected, {"events": []})

    async def found(**params):
        return await dao.column("/api/events", order="asc", **params)

    assert await found(before=ledgers[1]) == ids[:3]
    assert await found(after=ledgers[1]) == ids[6:]
    assert await found(from_ledger=ledgers[1], to_ledger=ledgers[1], after=ids[3]) == ids[4:6]
    beyond_all, before_all = ["9" * 30, "9" * 19 + "-" + "9" * 10], [0, "0" * 19 + "-" + "0" * 10]
    for low, high in zip(before_all, beyond_all, strict=True):
        assert await found(after=low) == await found(before=high) == ids
        assert await found(after=high) == await found(before=low) == []


async def test_a_page_can_end_inside_a_ledger_and_a_ledger_cursor_keeps_its_meaning(dao):
    paths = {"/api/admin/log": "id", f"/api/members/{ANA}/activity": "id"}
    paths |= {"/api/interest": "event_id", "/api/documents": "event_id"}
    rounds = []
    for _ in range(2):
        for _ in range(3):
            ids = dao.emit("paused"), dao.emit("joined", ANA, 1), dao.emit("interest", 5, 1), dao.attach("Loan", 0)
            rounds.insert(0, ids)
        last = await dao.fold()

    for (path, name), expected in zip(paths.items(), zip(*rounds, strict=True), strict=True):
        assert tuple(each[name] for each in await dao.walk(path, itemgetter(name), limit=2)) == expected
        assert tuple(await dao.column(path, name, before=last)) == expected[3:]


async def test_only_a_range_that_is_wholly_indexed_is_cached_for_long(dao):
    dao.found(ANA)
    tip = await dao.fold()

    async def policy(url):
        return (await dao.api.get(url)).headers["cache-control"]

    for path in ("/api/events", "/api/admin/log", "/api/interest", "/api/documents"):
        policies = [await policy(path + query) for query in ("", f"?before={tip + 1}", f"?before={tip + 2}")]
        assert policies == [LIVE, HISTORICAL, LIVE]
    assert await policy("/api/events?after=1") == LIVE
    assert await policy(f"/api/events?after=1&to_ledger={tip}") == HISTORICAL


async def test_only_events_that_do_not_decode_are_listed_as_such(dao):
    dao.found(ANA)
    broken = [dao.chain.emit(DAO, [xdr.symbol(symbol)], b"\0\0\0\x63") for symbol in ("joined", "novel", "paused")]
    for _ in range(3):
        dao.emit("joined", True)  # quarantined, though it decodes
    await dao.fold()

    found = await dao.walk("/api/events", itemgetter("id"), decode_error="true", limit=1)
    assert [event["id"] for event in found] == broken[::-1]
    like(found[0], data=[None], decode_error="data: unknown kind of value 99")
    assert await dao.column("/api/events", decode_error="true", symbol="novel", order="asc") == [broken[1]]


async def test_quarantined_events_that_decode_are_passed_over_many_at_a_time(dao, monkeypatch):
    broken = dao.chain.emit(DAO, [xdr.symbol("joined")], b"\0\0\0\x63")
    for _ in range(100):
        dao.emit("joined", True)
    await dao.fold()
    reads, read = [], Feed.at
    monkeypatch.setattr(Feed, "at", lambda feed, ids: reads.append(len(ids)) or read(feed, ids))

    assert await dao.column("/api/events", decode_error="true", limit=1) == [broken]
    assert reads == [101]


async def test_activity_is_the_members_own_events_with_named_fields(dao):
    dao.found(ANA, BO)
    dao.lend(0)
    dao.emit("tre_prop", u32(0), 5, ANA, False)  # in no member's activity
    data = xdr.struct(amount=xdr.i128(0), member=xdr.address(ANA), timestamp=xdr.u64(1))
    dao.chain.emit(DAO, [xdr.symbol("claimed"), xdr.address(ANA), xdr.i128(0)], data)
    for _ in range(3):
        dao.emit("joined", CY, 1, xdr.vec(xdr.address(ANA)))  # names her, but not at the top
    await dao.fold()

    activity = (await dao.json(f"/api/members/{ANA}/activity", limit=3))["activity"]
    assert [(entry["symbol"], entry["fields"]) for entry in activity] == [
        ("claimed", {"member": ANA, "pending": "0"}),
        ("loan_appr", {"id": 0, "borrower": ANA, "amount": "100", "due_time": None}),
        ("loan_req", {"id": 0, "borrower": ANA, "amount": "100", "total_repayment": "110"}),
    ]
    assert await dao.column(f"/api/members/{BO}/activity", "symbol", symbol="joined") == ["joined"]
    assert await dao.json(f"/api/members/{xdr.account(9)}/activity") == {"activity": []}


async def test_a_loans_timeline_is_that_of_its_own_proposal(dao):
    dao.found(ANA, BO)
    dao.emit("loan_req", u32(0), BO, 7, 8)
    events = [*dao.lend(0, proposal=1), dao.emit("loan_rpy", u32(0), ANA, 110)]
    withdrawal = [dao.emit("tre_prop", u32(0), 5, CY, False), dao.emit("tre_exec", u32(0), 5, CY)]
    await dao.fold()

    assert await dao.column("/api/loans/0/timeline") == events
    assert await dao.column("/api/proposals/treasury/0/timeline") == withdrawal


async def test_a_timeline_is_whole_at_any_length_and_without_its_proposal(dao):
    dao.found(ANA)
    events = {0: [], 1: [dao.emit("loan_req", u32(1), ANA, 7, 8)]}
    for more in (14, 1, 1, 20):  # up to what a row holds, past it, and beyond
        for number, listed in events.items():
            listed += [dao.emit("loan_vote", u32(number), ANA, True) for _ in range(more)]
        await dao.fold()
        for number, listed in events.items():
            path = f"/api/loans/{number}/timeline"
            rest = await dao.json(path, after=listed[9])
            assert await dao.column(path) == listed
            assert ([entry["id"] for entry in rest["timeline"]], rest["total"]) == (listed[10:], len(listed))


async def test_an_id_that_is_issued_again_keeps_its_timeline(dao):
    dao.found(ANA, BO)
    loan, withdrawal = [], []
    for folds in (False, True, True):
        loan += dao.lend(3)
        withdrawal.append(dao.emit("tre_prop", u32(3), 5, CY, False))
        if folds:
            await dao.fold()
            assert await dao.column("/api/loans/3/timeline") == loan
            assert await dao.column("/api/proposals/treasury/3/timeline") == withdrawal


async def test_a_timeline_can_be_read_past_2000_entries(dao):
    dao.found(ANA)
    events = [dao.emit("loan_edit", u32(0), ANA, number, number) for number in range(2003)]
    await dao.fold()

    first = await dao.json("/api/loans/0/timeline")
    rest = await dao.json("/api/loans/0/timeline", after=first["timeline"][-1]["id"])
    sizes = [(len(page["timeline"]), page["truncated"], page["total"]) for page in (first, rest)]
    assert sizes == [(2000, True, 2003), (3, False, 2003)]
    assert [entry["id"] for entry in first["timeline"] + rest["timeline"]] == events


async def test_documents_are_filtered_by_kind_proposal_and_caller(dao):
    for document in [("Loan", 0, ANA), ("Treasury", 0, ANA), ("Loan", 1, BO), ("Loan", 0, BO)]:
        dao.attach(*document)
    await dao.fold()

    assert await dao.column("/api/documents", kind="loan") == [4, 3, 1]
    assert await dao.column("/api/documents", kind="loan", proposal_id=0) == [4, 1]
    assert await dao.column("/api/documents", kind="loan", proposal_id=0, caller=ANA) == [1]


async def test_a_rebuild_gives_identical_responses_with_ids_and_times(dao):
    dao.found(ANA, BO)
    dao.lend(0)
    dao.attach("Loan", 0)
    dao.emit("interest", 10, 2)
    await dao.fold()
    paths = ["members", "loans", "proposals/loan", "documents", "interest", "events", f"members/{ANA}/summary"]

    before = [await dao.json(f"/api/{path}") for path in paths]
    await dao.indexer.reindex()
    assert [await dao.json(f"/api/{path}") for path in paths] == before
    like(before[4][0], id=1, created_at="2026-01-01T00:00:05.000Z")
