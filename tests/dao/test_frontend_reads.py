"""ourdao-frontend checks every field of every row that it reads. These are its calls, and what it insists on."""

from operator import itemgetter

import msgspec
import pytest

from ledgerfold.api.dao.routes import READS
from ledgerfold.indexer.simulator.xdr import u32
from tests.dao.reading import ANA, BO, CY, DUE, TOKEN, like


def shape(**fields):
    return msgspec.defstruct("Shape", list(fields.items()))


EVENT = shape(id=str, ledger=int, closed_at=str, contract_id=str, symbol=str, tx_hash=str | None, created_at=str)
LOAN = shape(id=int, borrower=str, amount=str, outstanding=str, total_repayment=str, status=str, due_time=int | None)


@pytest.fixture
async def read(dao):
    dao.found(ANA, BO)
    dao.lend(0, due=DUE)
    dao.emit("interest", 10, 2, TOKEN)
    dao.emit("tre_prop", u32(0), 5, CY, False)
    dao.emit("tre_vote", u32(0), BO, True)
    dao.attach("Loan", 0)
    await dao.fold()

    async def read(path, insisted, **params):
        body = await dao.json(f"/frontend/api/{path}", **params)
        msgspec.convert(body, insisted)
        assert body
        return body

    return read


async def test_stats_have_counts_as_numbers_and_amounts_as_strings(read):
    counts = "totalMembers activeMembers totalLoans activeLoans totalLoanProposals totalTreasuryProposals"
    amounts = "totalStaked totalDefaultedValue interestCollected principalLent principalRepaid valueDefaulted"
    fields = dict.fromkeys(counts.split(), int) | dict.fromkeys(amounts.split(), str)
    await read("stats", shape(**fields, lastIndexedLedger=int, secondsSinceUpdate=int, indexerStale=bool))


async def test_a_due_time_is_unix_seconds_there_and_text_under_api(read, dao):
    [listed], single = await read("loans", list[LOAN], borrower=ANA), await read("loans/0", LOAN)
    assert listed == single == await dao.json("/api/loans/0") | {"due_time": DUE}


async def test_members_the_admin_log_and_interest_are_bare_arrays(read):
    await read("members", list[shape(address=str, contribution=str, stake=str, exited=bool)], limit=10)
    await read("admin/log", list[EVENT], limit=10)
    await read("interest", list[shape(id=int, ledger=int, amount=str, active_members=int, created_at=str)], before=5000)


async def test_events_and_activity_are_bare_arrays_there_and_objects_under_api(read, dao):
    events = await read("events", list[EVENT], limit=10, symbol="joined")
    assert events == (await dao.json("/api/events", symbol="joined"))["events"]
    activity = await read(f"members/{ANA}/activity", list[EVENT], limit=10)
    assert {"activity": activity} == await dao.json(f"/api/members/{ANA}/activity")


async def test_timeline_items_have_their_named_fields_as_data(read, dao):
    for path in ("loans/0/timeline", "proposals/treasury/0/timeline"):
        items = await read(path, list[shape(symbol=str, ledger=int, created_at=str, tx_hash=str, data=dict)])
        like(items[1]["data"], voter=BO, support=True, weight=None)
        entry = (await dao.json(f"/api/{path}"))["timeline"][1]
        assert itemgetter("data", "fields", "timestamp")(entry) == ([0, BO, True], items[1]["data"], entry["closed_at"])


async def test_the_summary_has_its_top_level_keys(read):
    summary = await read(f"members/{ANA}/summary", shape(shares_bps=int, is_active=bool, loans=list[LOAN]))
    like(
        summary, address=ANA, is_active=True, shares_bps=5000, staked_amount="0", unread_notifications=3,
        loans_count=1, active_loans_count=1, joined_at="2026-01-01T00:00:05.000Z",
    )  # fmt: skip


async def test_a_document_says_who_attached_it_and_has_an_empty_cid(read):
    [document] = await read("documents", list[shape(id=int, kind=str, ledger=int)], kind="loan", proposal_id=0)
    like(document, proposal_id=0, cid="", attached_by=ANA, created_at="2026-01-01T00:00:05.000Z")


async def test_under_api_every_answer_is_exactly_of_its_documented_type(read, dao):
    for operation in (each for subject in READS for each in subject.OPERATIONS):
        body = await dao.json(operation.path.format(id=0, address=ANA))
        assert msgspec.json.decode(msgspec.json.encode(msgspec.convert(body, operation.response))) == body
