"""A loan from its payout to its end."""

from ledgerfold.indexer.simulator.dao import ballots
from ledgerfold.indexer.simulator.dao.contract import Contract, call, require
from ledgerfold.indexer.simulator.dao.membership import distribute
from ledgerfold.indexer.simulator.dao.storage import BASIS, Extension, Loan, LoanProposal
from ledgerfold.indexer.simulator.xdr import address, i128, u32, u64

_EXTENSION_FEE_BPS = 100


def price(dao: Contract, amount: int, asset: str) -> int:
    """The total to repay. The rate rises with the share of the treasury that is borrowed."""
    lowest, highest = dao.policy.min_interest_rate, dao.policy.max_interest_rate
    rate = min(lowest + (highest - lowest) * amount // (dao.treasury[asset] or 1), highest)
    return amount + amount * rate // BASIS


def pay_out(dao: Contract, proposal: LoanProposal) -> None:
    amount, asset, priced_again = proposal.amount, proposal.asset, dao.generation >= 3
    loan = Loan(
        id=len(dao.loans) if dao.generation == 1 else proposal.id,
        proposal=proposal,
        principal=amount,
        total_repayment=price(dao, amount, asset) if priced_again else proposal.total_repayment,
        due_time=dao.now + (dao.policy.max_loan_duration if priced_again else proposal.duration),
        approved_ledger=dao.ledger,
    )
    dao.loans[loan.id], proposal.status = loan, "approved"
    dao.treasury[asset] -= amount
    borrower = dao.members[proposal.proposer]
    borrower.has_active_loan, borrower.last_loan_at = True, dao.now
    _emit(dao, "loan_appr", loan, i128(amount), g4=(u64(loan.due_time), address(asset)))


def late_penalty(dao: Contract, loan: Loan) -> int:
    """What a payment made now would first add to the debt."""
    is_late = dao.generation == 4 and dao.now > loan.due_time
    return (loan.outstanding * dao.policy.default_penalty_bps + BASIS - 1) // BASIS if is_late else 0


@call()
def repay(dao: Contract, loan: Loan, amount: int | None = None) -> None:
    """With no amount, all that is owed."""
    penalty, asset = late_penalty(dao, loan), loan.proposal.asset
    owed = loan.outstanding + penalty
    amount = owed if amount is None else amount
    require(loan.status == "active", "the loan has ended")
    require(0 < amount <= owed and (dao.generation >= 3 or amount == owed), "it does not take that amount")
    loan.principal += penalty
    loan.total_repayment += penalty
    interest = min(amount, max(loan.total_repayment - loan.principal - loan.amount_repaid, 0))
    loan.amount_repaid += amount
    dao.treasury[asset] += amount - interest
    if not loan.outstanding:
        loan.status, loan.ended_ledger = "repaid", dao.ledger
        dao.members[loan.proposal.proposer].has_active_loan = False
    distribute(dao, asset, interest)
    _emit(dao, "loan_rpy", loan, i128(loan.outstanding if dao.generation >= 3 else amount), g4=(address(asset),))


@call(since=2)
def mark_defaulted(dao: Contract, loan: Loan) -> None:
    require(loan.status == "active", "the loan has ended")
    require(dao.now > loan.due_time + dao.policy.default_grace_period, "the grace period has not passed")
    loan.status, loan.ended_ledger = "defaulted", dao.ledger
    borrower = dao.members[loan.proposal.proposer]
    penalty = borrower.contribution * dao.policy.default_penalty_bps // BASIS
    borrower.contribution -= penalty
    borrower.has_active_loan = False
    if borrower.active:
        dao.total_contribution -= penalty
    if dao.generation == 4:
        borrower.yield_snapshots = dict(dao.yield_accumulators)
    dao.defaults[loan.proposal.proposer] += 1
    _emit(dao, "loan_dflt", loan, i128(penalty))


@call(since=4)
def request_extension(dao: Contract, loan: Loan, extra_seconds: int) -> None:
    require(loan.status == "active" and not loan.extension, "an active loan gets one request")
    loan.extension = Extension(extra_seconds=extra_seconds, fee=loan.outstanding * _EXTENSION_FEE_BPS // BASIS)
    _emit(dao, "ext_req", loan, u64(extra_seconds), i128(loan.extension.fee))


@call(since=4)
def vote_on_extension(dao: Contract, loan: Loan, voter: str, support: bool) -> None:
    require(loan.status == "active" and loan.extension, "no extension is asked for")
    assert loan.extension
    ballots.require_vote(dao, loan.extension, voter)
    if ballots.cast(dao, loan.extension, "ext", loan.id, voter, support):
        loan.extension.status = "approved"
        loan.due_time += loan.extension.extra_seconds
        loan.total_repayment += loan.extension.fee
        dao.emit("ext_appr", u32(loan.id), u64(loan.due_time), i128(loan.total_repayment))


def _emit(dao: Contract, symbol: str, loan: Loan, *fields: bytes, g4: tuple[bytes, ...] = ()) -> None:
    dao.emit(symbol, u32(loan.id), address(loan.proposal.proposer), *fields, g4=g4)
