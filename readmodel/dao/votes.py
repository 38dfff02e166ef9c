"""Open and private votes, which are tallied alike for both kinds of proposal."""

from ledgerfold.readmodel.dao import events
from ledgerfold.readmodel.dao.mentions import about_loan_proposal, about_treasury_proposal
from ledgerfold.readmodel.dao.model import Dao, projection
from ledgerfold.readmodel.dao.tables import Proposal
from ledgerfold.readmodel.dao.weights import voting_weight


@projection.on
def voted_on_loan(event: events.VotedOnLoan, dao: Dao) -> None:
    if proposal := about_loan_proposal(dao, event, event.id):
        _tally(dao, event, proposal)


@projection.on
def voted_on_withdrawal(event: events.VotedOnWithdrawal, dao: Dao) -> None:
    if proposal := about_treasury_proposal(dao, event, event.id):
        _tally(dao, event, proposal)


def _tally(dao: Dao, event: events.Voted, proposal: Proposal) -> None:
    if event.support:
        proposal.votes_for += voting_weight(dao, event.voter)
    else:
        proposal.votes_against += voting_weight(dao, event.voter)
    proposal.voter_count += 1
    proposal.updated_at = event.origin.closed_at


@projection.on
def ballot_committed(event: events.BallotCommitted, dao: Dao) -> None:
    about_treasury_proposal(dao, event, event.id)
    message = f"Your sealed vote on treasury proposal #{event.id} is registered."
    dao.notify(event, event.voter, "info", "Vote committed", message)


@projection.on
def ballot_revealed(event: events.BallotRevealed, dao: Dao) -> None:
    """Nothing is tallied here: the `tre_vote` that follows is the vote."""
    about_treasury_proposal(dao, event, event.id)
