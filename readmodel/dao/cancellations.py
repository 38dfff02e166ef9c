"""A cancellation gives a number, but not whether it is that of a loan proposal or of a treasury proposal."""

from ledgerfold.readmodel import Event
from ledgerfold.readmodel.dao.events import Cancelled
from ledgerfold.readmodel.dao.model import Dao, projection
from ledgerfold.readmodel.dao.tables import Proposal


@projection.on
def cancelled(event: Cancelled, dao: Dao) -> None:
    loan, withdrawal = dao.loan_proposals.get(event.id), dao.treasury_proposals.get(event.id)
    candidates: list[Proposal] = []
    # A treasury proposal can be cancelled in the last second of its editing period, and a loan proposal cannot.
    if loan and loan.voter_count == 0 and _may_be_meant(loan, event.time + 1):
        candidates.append(loan)
    if withdrawal and _may_be_meant(withdrawal, event.time):
        candidates.append(withdrawal)
    for proposal in candidates:
        if len(candidates) == 2 and not proposal.maybe_cancelled:
            proposal.maybe_cancelled, proposal.updated_at = True, event.origin.closed_at
        else:  # it is the only candidate, or this is the second cancellation and both are gone
            _cancel(event, proposal)
        dao.signal(event, "loan_proposals" if proposal is loan else "treasury_proposals")


def settle_doubt(dao: Dao, event: Event, alive: Proposal, gone: Proposal) -> None:
    """Nothing happens to a cancelled proposal, so an event about one of the two shows that it was the other."""
    alive.maybe_cancelled = False
    _cancel(event, gone)
    dao.signal(event, "loan_proposals")
    dao.signal(event, "treasury_proposals")


def _cancel(event: Event, proposal: Proposal) -> None:
    proposal.maybe_cancelled = False
    proposal.become("cancelled", event.origin.closed_at)


def _may_be_meant(proposal: Proposal, time: int) -> bool:
    in_time = proposal.editable_until is None or time <= proposal.editable_until
    return proposal.maybe_cancelled or (proposal.status == "pending" and in_time)
