"""Open and private votes, which are tallied alike for both kinds of proposal."""

from ledgerfold.readmodel.dao import events
from ledgerfold.readmodel.dao.mentions import about_either, about_treasury_proposal
from ledgerfold.readmodel.dao.model import Dao, projection
from ledgerfold.readmodel.dao.weights import voting_weight


@projection.on
def voted(event: events.Voted, dao: Dao) -> None:
    dao.lead_in(event, event.id)
    if proposal := about_either(dao, event, event.id):
        weight = voting_weight(dao, event.voter)
        if event.support:
            proposal.votes_for += weight
        else:
            proposal.votes_against += weight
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
