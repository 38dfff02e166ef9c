"""Repayments, and what they show of a loan's true total and of the contract's build."""

from ledgerfold.readmodel import Event
from ledgerfold.readmodel.dao import events
from ledgerfold.readmodel.dao.loans import sums_for
from ledgerfold.readmodel.dao.membership import about_member
from ledgerfold.readmodel.dao.model import Dao, projection
from ledgerfold.readmodel.dao.tables import Loan
from ledgerfold.readmodel.dao.yields import pool_of

_WHOLE_BPS = 10_000


@projection.on
def repaid(event: events.LoanRepaid, dao: Dao) -> None:
    loan, collected = dao.loans.get(event.id), dao.led_in_by(event, "interest")
    interest = collected.number if collected else 0
    if loan and dao.repayment_field is None:
        _learn_repayment_field(dao, loan, event.paid_or_owed, interest)
    owed = 0 if dao.repayment_field == "paid" else event.paid_or_owed
    if loan:
        if dao.repayment_field == "owed":
            _learn_total(dao, event, loan, owed, interest)
        elif loan.total_is == "provisional":
            loan.total_repayment, loan.total_is = event.paid_or_owed, "exact"
        loan.outstanding, loan.updated_at = owed, event.origin.closed_at
        if owed == 0:
            _settle(dao, event, loan)
    dao.add_to_timeline(event, "loan", event.id, loan)
    dao.signal(event, "loans")
    if owed:
        dao.notify(event, event.borrower, "info", "Payment received", f"{owed} is left to repay on loan #{event.id}.")
        return
    about_member(dao, event, event.borrower).has_active_loan = False
    dao.notify(event, event.borrower, "success", "Loan repaid", f"Loan #{event.id} is settled.")


def _learn_repayment_field(dao: Dao, loan: Loan, published: int, interest: int) -> None:
    """Decided once, on the first repayment. Early builds take only the whole quoted sum, and publish that."""
    if loan.proposal_id not in dao.loan_proposals:
        is_whole_sum = published == loan.amount + interest  # there is no quote to go by
    else:
        is_whole_sum = published == loan.total_repayment and interest in (0, loan.total_repayment - loan.amount)
    dao.state.repayment_field = "paid" if is_whole_sum else "owed"
    if is_whole_sum and interest:
        pool_of(dao, loan.asset).carry = 0


def _learn_total(dao: Dao, event: Event, loan: Loan, owed: int, interest: int) -> None:
    """A payment covers interest first, and each late one adds a penalty on what was outstanding."""
    state = dao.state
    is_late = bool(loan.due_time_published and loan.due_time and event.origin.closed_at > loan.due_time)
    rate = (state.default_penalty_bps or 0) if is_late else 0

    def penalty(amount: int) -> int:
        return -(-amount * rate // _WHOLE_BPS)

    if loan.total_is == "provisional":
        total = max(loan.amount + interest, (owed + interest) * _WHOLE_BPS // (_WHOLE_BPS + rate) - 1)
        while total + penalty(total) < owed + interest:
            total += 1
        loan.total_repayment = loan.outstanding = total
        # With no active member, interest is collected and no event says how much.
        loan.total_is = "exact" if interest or state.active_members else "inexact"
    loan.total_repayment += penalty(loan.outstanding)
    loan.late_penalty += penalty(loan.outstanding)
    if is_late and state.default_penalty_bps is None:
        loan.total_is = "inexact"


def _settle(dao: Dao, event: Event, loan: Loan) -> None:
    if loan.status != "active":
        return
    loan.status, loan.repaid_ledger = "repaid", event.origin.ledger
    dao.state.active_loans -= 1
    for sums in sums_for(dao, event, loan):
        sums.principal_repaid += loan.amount
