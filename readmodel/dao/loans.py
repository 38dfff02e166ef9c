"""A loan's payout, its extension and its default."""

from datetime import UTC, datetime

from ledgerfold.indexer.stellar.position import parts_of
from ledgerfold.readmodel import Event
from ledgerfold.readmodel.dao import events
from ledgerfold.readmodel.dao.membership import about_member, changing
from ledgerfold.readmodel.dao.model import Dao, projection
from ledgerfold.readmodel.dao.tables import DailyLoanStats, Loan, Totals
from ledgerfold.readmodel.dao.yields import forfeit_yield

_LAST_TIME = 253_402_300_799  # the end of the year 9999, which a u64 can exceed


@projection.on
def approved(event: events.LoanApproved, dao: Dao) -> None:
    state, at = dao.state, event.origin
    proposal_id = _source_of(dao, event)
    state.saw_loan_proposal(proposal_id)
    if event.due_time is not None:
        state.repayment_field = "owed"
    if proposal := dao.loan_proposals.get(proposal_id):
        proposal.become("approved", at.closed_at)
    dao.signal(event, "loan_proposals")
    dao.signal(event, "loans")
    if earlier := dao.issued_before(event, dao.loans, event.id, state.next_loan_id):
        dao.add_to_timeline(event, "loan", event.id, earlier)
        return  # the sums already hold that loan
    quoted = proposal.total_repayment if proposal else event.amount
    loan = Loan(
        id=event.id,
        proposal_id=proposal_id,
        borrower=event.borrower,
        asset=proposal.asset if proposal else event.asset or state.base_token,
        amount=event.amount,
        outstanding=quoted,
        total_repayment=quoted,
        total_is="exact" if proposal and dao.repayment_field == "paid" else "provisional",
        approved_ledger=at.ledger,
        updated_at=at.closed_at,
    )
    if event.due_time is not None:
        loan.due_time, loan.due_time_published = _time(event.due_time), True
    elif dao.settings.max_loan_duration is not None:
        loan.due_time = _time(int(at.closed_at.timestamp()) + dao.settings.max_loan_duration)
    dao.loans.add(loan)
    state.next_loan_id = max(state.next_loan_id, event.id + 1)
    state.loans += 1
    state.active_loans += 1
    totals, day = sums_for(dao, event, loan)
    totals.principal_lent += loan.amount
    day.principal_lent += loan.amount
    day.loans_originated += 1
    about_member(dao, event, event.borrower).has_active_loan = True
    dao.add_to_timeline(event, "loan", event.id, loan)
    dao.notify(event, event.borrower, "success", "Loan approved", f"Loan #{event.id} of {event.amount} is granted.")


def _source_of(dao: Dao, event: events.LoanApproved) -> int:
    """In g1 a loan has a number of its own, and only the vote just before it names its proposal."""
    last = dao.changes.get("loan_proposals")
    if not last or last.symbol != "loan_vote" or last.proposal_id is None:
        return event.id
    same_id = dao.loan_proposals.get(event.id)
    was_waiting = same_id and same_id.status == "approved_pending_disbursement"
    same_call = parts_of(last.event_id)[:2] == parts_of(event.origin.id)[:2]
    return last.proposal_id if same_call and not was_waiting else event.id


@projection.on
def extension_requested(event: events.ExtensionRequested, dao: Dao) -> None:
    if loan := dao.loans.get(event.id):
        loan.extension_fee = event.fee


@projection.on
def extension_approved(event: events.ExtensionApproved, dao: Dao) -> None:
    if loan := dao.loans.get(event.id):
        loan.total_repayment = event.total_repayment
        if loan.total_is == "provisional":
            loan.outstanding, loan.total_is = event.total_repayment, "exact"
        else:  # an inexact loan stays so, because how much of its total is late penalty is still unknown
            loan.outstanding += loan.extension_fee or 0
        loan.due_time, loan.due_time_published, loan.updated_at = _time(event.due_time), True, event.origin.closed_at
        dao.signal(event, "loans")
        message = f"Loan #{event.id} is extended, and its total is now {event.total_repayment}."
        dao.notify(event, loan.borrower, "success", "Extension approved", message)


@projection.on
def extension_rejected(event: events.ExtensionRejected, dao: Dao) -> None:
    if loan := dao.loans.get(event.id):
        dao.signal(event, "loans")
        dao.notify(event, loan.borrower, "warning", "Extension rejected", f"Loan #{event.id} was not extended.")


@projection.on
def defaulted(event: events.LoanDefaulted, dao: Dao) -> None:
    state, loan = dao.state, dao.loans.get(event.id)
    dao.add_to_timeline(event, "loan", event.id, loan)
    dao.signal(event, "loans")
    if loan and loan.status == "defaulted":
        return
    with changing(dao, event, event.borrower) as borrower:
        borrower.contribution -= event.penalty if borrower.joined_ledger is not None else 0  # else it is unknown
        borrower.has_active_loan = False
        borrower.defaults_count += 1
    if state.is_g4:
        forfeit_yield(dao, event.borrower)
    if loan:
        state.active_loans -= loan.status == "active"
        state.defaulted_loans += 1
        loan.status, loan.defaulted_ledger, loan.updated_at = "defaulted", event.origin.ledger, event.origin.closed_at
        totals, day = sums_for(dao, event, loan)
        totals.value_defaulted += loan.outstanding
        totals.inexact_defaults += loan.total_is == "provisional"
        day.value_defaulted += loan.outstanding
        day.defaults_count += 1
        message = f"Loan #{event.id} is in default. A penalty of {event.penalty} was taken from your contribution."
        dao.notify(event, event.borrower, "error", "Loan defaulted", message)


def sums_for(dao: Dao, event: Event, loan: Loan) -> tuple[Totals, DailyLoanStats]:
    return dao.totals[loan.asset], dao.days[loan.asset, event.origin.closed_at.astimezone(UTC).date()]


def _time(seconds: int) -> datetime:
    return datetime.fromtimestamp(min(seconds, _LAST_TIME), UTC)
