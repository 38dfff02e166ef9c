"""What any event about a proposal does: it is listed and signalled, and it may settle a doubt.

Each `about` function gives the proposal, or None if it was made before indexing began. It is counted all the same.
"""

from ledgerfold.readmodel import Event
from ledgerfold.readmodel.dao.cancellations import settle_doubt
from ledgerfold.readmodel.dao.model import Dao, symbol_of
from ledgerfold.readmodel.dao.tables import LoanProposal, TreasuryProposal


def about_either(dao: Dao, event: Event, number: int) -> LoanProposal | TreasuryProposal | None:
    about = about_loan_proposal if symbol_of(event).startswith("loan_") else about_treasury_proposal
    return about(dao, event, number)


def about_loan_proposal(dao: Dao, event: Event, number: int) -> LoanProposal | None:
    proposal = dao.loan_proposals.get(number)
    if proposal is None:
        dao.state.saw_loan_proposal(number)
    elif proposal.maybe_cancelled:
        settle_doubt(dao, event, alive=proposal, gone=dao.treasury_proposals[number])
    dao.add_to_timeline(event, "loan_proposal", number, proposal)
    dao.signal(event, "loan_proposals", number)
    return proposal


def about_treasury_proposal(dao: Dao, event: Event, number: int, in_timeline: bool = True) -> TreasuryProposal | None:
    proposal = dao.treasury_proposals.get(number)
    if proposal is None:
        dao.state.saw_treasury_proposal(number)
    elif proposal.maybe_cancelled:
        settle_doubt(dao, event, alive=proposal, gone=dao.loan_proposals[number])
    if in_timeline:
        dao.add_to_timeline(event, "treasury_proposal", number, proposal)
    dao.signal(event, "treasury_proposals", number)
    return proposal
