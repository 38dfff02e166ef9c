"""What the contract's model never does: builds between generations, doubts, damaged and partial histories."""

from datetime import timedelta

import pytest

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.dao import DaoActivity
from ledgerfold.indexer.simulator.xdr import u32, u64
from ledgerfold.readmodel import FailedCheck
from ledgerfold.readmodel.dao import dao, tables
from ledgerfold.readmodel.dao.tables import Loan, LoanProposal, Member, Notification, TreasuryProposal
from tests.dao.folding import CONTRACT, Folded, Script

ANA, BO, CY = map(xdr.account, range(3))
BASE, OTHER = xdr.contract(1), xdr.contract(2)
FIRST = u32(0)


@pytest.fixture
def script(chain):
    """A DAO of three members."""
    script = Script(chain)
    script.emit("init", xdr.vec(xdr.address(ANA)), u32(5100), 1000, BASE)
    for member in (ANA, BO, CY):
        script.emit("joined", member, 1000)
    return script


def adopt_policy(script, editing_period=60, default_penalty_bps=1000):
    policy = xdr.struct(editing_period=u64(editing_period), default_penalty_bps=u32(default_penalty_bps))
    script.emit("policy", policy, policy)


def lend(script, *later_fields):
    """1000 to Ana, quoted at 1100."""
    script.emit("loan_req", FIRST, ANA, 1000, 1100)
    script.call(("loan_vote", FIRST, BO, True), ("loan_appr", FIRST, ANA, 1000, *later_fields))


def columns(folded, row_type, *names):
    return [tuple(getattr(row, name) for name in names) for row in folded.rows(row_type)]


# Builds between generations


async def test_due_time_alone_shows_that_repayments_publish_what_is_owed(script):
    lend(script, u64(script.now + 1000))
    script.call(("interest", 100, 3), ("loan_rpy", FIRST, ANA, 1100))
    assert columns(await script.fold(), Loan, "status", "outstanding", "total_repayment") == [("active", 1100, 1200)]


async def test_only_a_vote_in_the_same_transaction_names_a_loans_proposal(script):
    script.emit("loan_req", u32(5), ANA, 1000, 1100)
    script.call(("loan_vote", u32(5), BO, True), ("loan_appr", FIRST, ANA, 1000), ("loan_appr", u32(1), BO, 1000))
    script.emit("loan_vote", u32(5), CY, True)
    script.emit("loan_appr", u32(2), CY, 1000)
    assert columns(await script.fold(), Loan, "id", "proposal_id") == [(0, 5), (1, 1), (2, 2)]


async def test_delegation_shows_the_square_root_curve_for_stakes_made_before_it(script):
    script.emit("staked", ANA, 900, 900)
    script.emit("staked", BO, 400, 400)
    script.emit("delegate", BO, ANA)
    script.emit("loan_req", FIRST, CY, 1000, 1100)
    script.emit("loan_vote", FIRST, ANA, True)
    assert columns(await script.fold(), LoanProposal, "votes_for") == [(4 + 3,)]


async def test_claim_in_topics_is_folded_in_a_build_that_is_otherwise_g3(script):
    script.emit("interest", 30, 3)
    script.chain.emit(
        CONTRACT, [xdr.symbol("claimed"), xdr.address(ANA), xdr.i128(10)], xdr.struct(amount=xdr.i128(10))
    )
    script.emit("loan_req", FIRST, ANA, 1000, 1100)
    script.emit("loan_exp", FIRST, ANA)
    folded = await script.fold()
    assert (folded.table(Member)[ANA].pending_claimed, folded.pending_yield(ANA, BASE)) == (10, 0)
    assert columns(folded, LoanProposal, "status") == [("rejected",)]


async def test_penalty_rounded_down_leaves_the_balance_exact(script):
    adopt_policy(script, default_penalty_bps=333)
    lend(script, u64(script.now))
    script.call(("interest", 100, 3), ("loan_rpy", FIRST, ANA, 1100 + 36 - 500))
    assert columns(await script.fold(), Loan, "outstanding") == [(636,)]


async def test_trailing_fields_and_token_events_without_an_id_are_accepted(script):
    script.emit("staked", ANA, 100, 100, 2, xdr.string("from a later build"))
    script.emit("tok_add", ANA, OTHER)
    folded = await script.fold()
    assert (folded.quarantine, folded.state.total_staked) == ([], 100)
    assert columns(folded, tables.AdminLogEntry, "symbol") == [("init",), ("tok_add",)]


async def test_extension_does_not_make_an_unknown_penalty_exact(script):
    lend(script, u64(script.now))
    script.call(("interest", 100, 3), ("loan_rpy", FIRST, ANA, 710))
    script.emit("ext_req", FIRST, ANA, u64(60), 7)
    script.emit("ext_appr", FIRST, u64(script.now + 60), 1217)
    assert columns(await script.fold(), Loan, "total_repayment", "outstanding", "total_is") == [(1217, 717, "inexact")]


# Which proposal was cancelled


def propose_both(script):
    script.call(("loan_req", FIRST, ANA, 1000, 1100, BASE), ("tre_prop", FIRST, 500, BO, False))


async def standing(script):
    folded = await script.fold()
    assert folded.quarantine == []
    proposals = folded.rows(LoanProposal) + folded.rows(TreasuryProposal)
    return [each.status + "?" * each.maybe_cancelled for each in proposals]


@pytest.mark.parametrize(
    ("later", "statuses"),
    [
        (("loan_edit", FIRST, ANA, 900, 990), ["pending", "cancelled"]),
        (("loan_vote", FIRST, BO, True), ["pending", "cancelled"]),
        (("loan_exp", FIRST, ANA), ["expired", "cancelled"]),
        (("tre_vote", FIRST, BO, True), ["cancelled", "pending"]),
        (("committed", FIRST, BO), ["cancelled", "pending"]),
        (("tre_exp", FIRST, ANA), ["cancelled", "expired"]),
        (("prop_canc", FIRST, u64(0)), ["cancelled", "cancelled"]),
        (("doc_attn", xdr.vec(xdr.symbol("Loan")), FIRST, ANA), ["pending?", "pending?"]),
    ],
    ids=lambda value: value[0],
)
async def test_doubt_lasts_until_an_event_shows_which_proposal_lives(script, later, statuses):
    propose_both(script)
    script.emit("prop_canc", FIRST, u64(script.now))
    assert await standing(script) == ["pending?", "pending?"]
    script.emit(*later)
    assert await standing(script) == statuses


@pytest.mark.parametrize(("seconds", "statuses"), [(59, ["pending?", "pending?"]), (60, ["pending", "cancelled"])])
async def test_editing_period_in_force_at_creation_tells_which_was_cancelled(script, seconds, statuses):
    adopt_policy(script, editing_period=60)
    created = script.now
    propose_both(script)
    adopt_policy(script, editing_period=600)
    script.emit("prop_canc", FIRST, u64(created + seconds))
    assert await standing(script) == statuses


async def test_loan_proposal_with_a_vote_was_not_the_one_cancelled(script):
    propose_both(script)
    script.emit("loan_vote", FIRST, BO, False)
    script.emit("prop_canc", FIRST, u64(script.now))
    assert await standing(script) == ["pending", "cancelled"]


# Self-checks


async def test_published_member_count_is_reported_and_preferred(script):
    script.emit("interest", 100, 4)
    folded = await script.fold()
    assert folded.failed_checks == {"active_members": ("3", "4")}
    assert (folded.state.active_members, folded.pending_yield(ANA, BASE)) == (4, 25)


@pytest.mark.parametrize(
    ("asset", "payment"),
    [
        (BASE, ("claimed", ANA, 11)),
        (BASE, ("exited", ANA, 1000, 11)),
        (OTHER, ("clm_ast", ANA, OTHER, 11)),
        (OTHER, ("exit_a", ANA, OTHER, 11)),
    ],
    ids=["claimed", "exited", "clm_ast", "exit_a"],
)
async def test_other_yield_than_ours_is_reported(script, asset, payment):
    script.emit("interest", 30, 3, asset)
    script.emit(*payment)
    folded = await script.fold()
    assert (folded.failed_checks, folded.pending_yield(ANA, asset)) == ({"yield_paid": ("10", "11")}, 0)


async def test_published_weight_is_reported_and_preferred(script):
    script.emit("staked", ANA, 400, 400, 5)
    script.emit("loan_req", FIRST, BO, 1000, 1100)
    script.emit("loan_vote", FIRST, ANA, True)
    folded = await script.fold()
    assert (folded.failed_checks, columns(folded, LoanProposal, "votes_for")) == ({"voting_weight": ("3", "5")}, [(5,)])


@pytest.mark.parametrize(("kind", "row_type"), [("loan", LoanProposal), ("tre", TreasuryProposal)])
async def test_published_tallies_are_reported_and_preferred(script, kind, row_type):
    propose_both(script)
    script.call((f"{kind}_vote", FIRST, ANA, False), (f"{kind}_rej", FIRST, 2, 7))
    folded = await script.fold()
    assert folded.failed_checks == {"tallies": ("(0, 1)", "(2, 7)")}
    assert columns(folded, row_type, "status", "votes_for", "votes_against") == [("rejected", 2, 7)]


@pytest.mark.parametrize("event", [("loan_req", FIRST, ANA, 1000, 1100), ("tre_prop", FIRST, 500, BO, False)])
async def test_proposal_id_that_is_issued_again_is_reported(script, event):
    script.emit(*event)
    script.emit(*event)
    assert (await script.fold()).failed_checks == {"new_id": ("1", "0")}


async def test_loan_that_is_approved_again_is_reported_and_counted_once(script):
    lend(script)
    script.call(("interest", 100, 3), ("loan_rpy", FIRST, ANA, 1100))
    before = await script.fold()
    script.emit("loan_appr", FIRST, ANA, 1000)
    after = await script.fold()
    assert (after.failed_checks, columns(after, Loan, "status")) == ({"new_id": ("1", "0")}, [("repaid",)])
    for row_type in (tables.State, tables.Totals, tables.DailyLoanStats, Member):
        assert after.rows(row_type) == before.rows(row_type)


async def test_loans_that_are_approved_out_of_order_are_each_new(script):
    script.call(("loan_appr", u32(1), ANA, 1000), ("loan_appr", FIRST, BO, 1000))
    folded = await script.fold()
    assert (folded.failed_checks, folded.state.loans) == ({}, 2)


# Settings


async def test_repayment_field_setting_corrects_the_one_case_that_is_misread(script):
    lend(script)  # and priced again at 1200, of which exactly the quoted interest is paid first
    script.call(("interest", 100, 3), ("loan_rpy", FIRST, ANA, 1100))
    assert columns(await script.fold(), Loan, "status", "outstanding") == [("repaid", 0)]
    assert columns(await script.fold(repayment_field="owed"), Loan, "status", "outstanding") == [("active", 1100)]


async def test_loan_duration_setting_gives_a_due_time_but_no_late_penalty(script):
    lend(script)
    [loan] = (await script.fold(max_loan_duration="1")).rows(Loan)
    assert loan.due_time == loan.updated_at + timedelta(seconds=1)
    script.call(("interest", 100, 3), ("loan_rpy", FIRST, ANA, 600))
    assert columns(await script.fold(max_loan_duration="1"), Loan, "late_penalty", "total_is") == [(0, "exact")]


async def test_changing_the_stake_curve_rebuilds(script, indexer):
    script.emit("staked", ANA, 400, 400)
    script.emit("loan_req", FIRST, BO, 1000, 1100)
    script.call(("loan_vote", FIRST, ANA, False), ("loan_rej", FIRST, 0, 3))
    indexer.projections = [dao]
    await indexer.watch({CONTRACT: ["dao"]})
    await indexer.catch_up()
    assert [(each.name, each.ours) for each in await indexer.rows(FailedCheck)] == [("tallies", "(0, 5)")]

    async def checks_pass():
        return not await indexer.rows(FailedCheck)

    await indexer.watch({CONTRACT: ["dao"]}, {CONTRACT: {"stake_curve": "square_root"}})
    await indexer.run_until(checks_pass)
    assert [each.votes_against for each in await indexer.rows(LoanProposal)] == [3]


# Histories that are partial or damaged


@pytest.mark.parametrize("generation", [1, 2, 3, 4])
async def test_late_start_folds_every_event_and_is_marked(chain, generation):
    activity = DaoActivity(chain, CONTRACT, generation)
    for _ in range(80):
        activity.add_ledger()
        chain.close()
    began = chain.first_ledger + 30
    folded = await Folded().catch_up(chain.from_events(each for each in chain.events if each["ledger"] >= began))

    assert (folded.quarantine, folded.state.saw_init) == ([], False)
    assert folded.state.base_token == (activity.dao.token if generation == 4 else "")
    seen = [loan for loan in activity.dao.loans.values() if loan.approved_ledger >= began]
    assert columns(folded, Loan, "id", "status") == sorted((loan.id, loan.status) for loan in seen) != []
    assert folded.state.total_staked == sum(member.stake for member in folded.rows(Member))


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (("joined", xdr.account(9)), "DecodeError"),
        (("joined", 5, xdr.account(9)), "member"),
        (("loan_vote", FIRST, ANA, 1), "support"),
        (("claimed", ANA), "DecodeError"),
        (("interest", 100, 0), "among 0 members"),
        (("interest", 100, 2**100), "under 2**53"),
        (("doc_attn", xdr.vec(xdr.symbol("Other")), FIRST, ANA), "no kind of proposal"),
    ],
)
async def test_malformed_event_is_quarantined_and_changes_no_row(script, event, cause):
    before = await script.fold()
    script.emit(*event)
    after = await script.fold()
    [(symbol, reason)] = after.quarantine
    assert symbol == event[0]
    assert cause in reason
    assert [after.rows(each) for each in dao.row_types] == [before.rows(each) for each in dao.row_types]


async def test_name_of_any_bytes_and_a_due_time_past_the_calendar_are_kept(script):
    script.emit("name_reg", xdr.string(b"a\x00\xff"), ANA)
    lend(script, u64(2**64 - 1))
    folded = await script.fold()
    assert folded.quarantine == []
    assert (folded.table(Member)[ANA].name, folded.table(Loan)[0].due_time.year) == ("a\\x00\\xff", 9999)


async def test_unknown_event_is_passed_over_and_noted_only_if_it_does_not_decode(script):
    script.emit("novel", ANA)
    broken = script.chain.emit(CONTRACT, [xdr.symbol("novel")], b"\x00")
    script.chain.close()
    folded = await script.fold()
    assert (folded.quarantine, list(folded.table(tables.UndecodableEvent))) == ([], [broken])


# Notifications


async def test_outcomes_notify_whoever_stands_to_be_paid(script):
    propose_both(script)
    script.emit("committed", FIRST, CY)
    script.emit("tre_wait", FIRST, 500)
    script.emit("tre_exec", FIRST, 500, BO)
    script.emit("loan_wait", FIRST, 1000)
    script.emit("loan_appr", FIRST, ANA, 1000, u64(script.now + 60), BASE)
    script.call(("interest", 100, 3, BASE), ("loan_rpy", FIRST, ANA, 600, BASE))
    script.emit("ext_rej", FIRST, 0, 3)
    script.emit("loan_dflt", FIRST, ANA, 100)
    script.emit("loan_dflt", FIRST, ANA, 100)  # it has defaulted already
    script.emit("loan_exp", u32(7), ANA)  # no such proposal is known
    assert columns(await script.fold(), Notification, "address", "type", "title")[3:] == [
        (ANA, "info", "Loan requested"),
        (CY, "info", "Vote committed"),
        (BO, "info", "Proposal passed"),
        (BO, "success", "Treasury payment"),
        (ANA, "info", "Proposal passed"),
        (ANA, "success", "Loan approved"),
        (ANA, "info", "Payment received"),
        (ANA, "warning", "Extension rejected"),
        (ANA, "error", "Loan defaulted"),
    ]
