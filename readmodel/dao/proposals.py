"""Loan proposals and treasury proposals, which are numbered separately and voted on alike.

A status changes only when an event says so, never from the tally or the clock.
"""

from ledgerfold.readmodel import Event
from ledgerfold.readmodel.dao import events
from ledgerfold.readmodel.dao.model import Dao, projection, symbol_of
from ledgerfold.readmodel.dao.tables import Document, LoanProposal, Proposal, ProposalStatus, Tone, TreasuryProposal
from ledgerfold.readmodel.dao.weights import voting_weight


@projection.on
def asset_named(event: events.AssetNamed, dao: Dao) -> None:
    dao.lead_in(event, event.id, event.asset)


@projection.on
def loan_requested(event: events.LoanRequested, dao: Dao) -> None:
    state, named = dao.state, dao.led_in_by(event, "loan_asst")
    if event.asset:
        state.is_g4 = True
        state.base_token = state.base_token or ("" if named else event.asset)
    _about_loan_proposal(dao, event, event.id)
    dao.loan_proposals.add(
        LoanProposal(
            id=event.id,
            borrower=event.borrower,
            amount=event.amount,
            total_repayment=event.total_repayment,
            asset=event.asset or (named.asset if named else None) or state.base_token,
            created_ledger=event.origin.ledger,
            editable_until=_editable_until(dao, event),
            updated_at=event.origin.closed_at,
        )
    )
    dao.notify(event, event.borrower, "info", "Loan requested", f"Voting has opened on loan proposal #{event.id}.")


@projection.on
def withdrawal_proposed(event: events.WithdrawalProposed, dao: Dao) -> None:
    named = dao.led_in_by(event, "tre_asset")
    _about_treasury_proposal(dao, event, event.id)
    dao.treasury_proposals.add(
        TreasuryProposal(
            id=event.id,
            destination=event.destination,
            amount=event.amount,
            private=event.private,
            asset=(named.asset if named else None) or dao.state.base_token,
            created_ledger=event.origin.ledger,
            editable_until=_editable_until(dao, event),
            updated_at=event.origin.closed_at,
        )
    )


@projection.on
def loan_edited(event: events.LoanEdited, dao: Dao) -> None:
    if proposal := _about_loan_proposal(dao, event, event.id):
        proposal.amount, proposal.total_repayment = event.amount, event.total_repayment
        proposal.updated_at = event.origin.closed_at


@projection.on
def voted(event: events.Voted, dao: Dao) -> None:
    dao.lead_in(event, event.id)
    if proposal := _about_either(dao, event, event.id):
        weight = voting_weight(dao, event.voter)
        if event.support:
            proposal.votes_for += weight
        else:
            proposal.votes_against += weight
        proposal.voter_count += 1
        proposal.updated_at = event.origin.closed_at


@projection.on
def ballot_committed(event: events.BallotCommitted, dao: Dao) -> None:
    _about_treasury_proposal(dao, event, event.id)
    message = f"Your sealed vote on treasury proposal #{event.id} is registered."
    dao.notify(event, event.voter, "info", "Vote committed", message)


@projection.on
def ballot_revealed(event: events.BallotRevealed, dao: Dao) -> None:
    """Nothing is tallied here: the `tre_vote` that follows is the vote."""
    _about_treasury_proposal(dao, event, event.id)


@projection.on
def waiting_for_funds(event: events.WaitingForFunds, dao: Dao) -> None:
    if proposal := _about_either(dao, event, event.id):
        _announce(dao, event, proposal, "info", "Proposal passed", "has passed, and waits for treasury funds")
        set_status(proposal, event, "approved_pending_disbursement")


@projection.on
def rejected(event: events.Rejected, dao: Dao) -> None:
    if proposal := _about_either(dao, event, event.id):
        published = (event.for_votes, event.against_votes)
        dao.check(event, "tallies", (proposal.votes_for, proposal.votes_against), published)
        proposal.votes_for, proposal.votes_against = published
        _announce(dao, event, proposal, "warning", "Proposal rejected", "was turned down, as it could not reach quorum")
        set_status(proposal, event, "rejected")


@projection.on
def loan_proposal_expired(event: events.LoanProposalExpired, dao: Dao) -> None:
    if proposal := _about_loan_proposal(dao, event, event.id):
        _announce(dao, event, proposal, "warning", "Proposal expired", "ran out of time before it reached quorum")
        set_status(proposal, event, "expired" if dao.state.is_g4 else "rejected")


@projection.on
def withdrawal_expired(event: events.WithdrawalExpired, dao: Dao) -> None:
    if proposal := _about_treasury_proposal(dao, event, event.id, in_timeline=False):
        set_status(proposal, event, "expired")


@projection.on
def withdrawal_executed(event: events.WithdrawalExecuted, dao: Dao) -> None:
    if proposal := _about_treasury_proposal(dao, event, event.id):
        proposal.executed_ledger = event.origin.ledger
        set_status(proposal, event, "executed")
    dao.notify(event, event.destination, "success", "Treasury payment", f"The treasury has paid you {event.amount}.")


@projection.on
def cancelled(event: events.Cancelled, dao: Dao) -> None:
    """The event does not name the kind of proposal, so both may be candidates until a later event tells."""
    loan, withdrawal = dao.loan_proposals.get(event.id), dao.treasury_proposals.get(event.id)
    if loan and withdrawal and loan.maybe_cancelled:
        candidates: list[Proposal] = [loan, withdrawal]
    else:
        candidates = []
        if loan and loan.voter_count == 0 and _could_be_cancelled(loan, event.time + 1):
            candidates.append(loan)
        if withdrawal and _could_be_cancelled(withdrawal, event.time):
            candidates.append(withdrawal)
    in_doubt = len(candidates) == 2 and not candidates[0].maybe_cancelled
    for proposal in candidates:
        proposal.maybe_cancelled = in_doubt
        set_status(proposal, event, "pending" if in_doubt else "cancelled")
        dao.signal(event, "loan_proposals" if proposal is loan else "treasury_proposals")


@projection.on
def document_attached(event: events.DocumentAttached, dao: Dao) -> None:
    if event.kind not in (["Loan"], ["Treasury"]):
        raise ValueError(f"{event.kind} is no kind of proposal")
    state, at = dao.state, event.origin
    state.documents += 1
    dao.documents.add(
        Document(
            event_id=at.id,
            id=state.documents,
            kind="loan" if event.kind == ["Loan"] else "treasury",
            proposal_id=event.id,
            caller=event.caller,
            ledger=at.ledger,
            tx_hash=at.tx_hash,
            attached_at=at.closed_at,
        )
    )
    dao.signal(event, "documents")


def set_status(proposal: Proposal, event: Event, status: ProposalStatus) -> None:
    proposal.status, proposal.updated_at = status, event.origin.closed_at


def _about_either(dao: Dao, event: Event, number: int) -> LoanProposal | TreasuryProposal | None:
    about = _about_loan_proposal if symbol_of(event).startswith("loan_") else _about_treasury_proposal
    return about(dao, event, number)


def _about_loan_proposal(dao: Dao, event: Event, number: int) -> LoanProposal | None:
    """What every event about a proposal does. The proposal is unknown if it was made before indexing began."""
    state = dao.state
    state.loan_proposals = max(state.loan_proposals, number + 1)
    dao.add_to_timeline(event, "loan_proposal", number)
    dao.signal(event, "loan_proposals")
    proposal = dao.loan_proposals.get(number)
    if proposal and proposal.maybe_cancelled:
        _settle_doubt(dao, event, alive=proposal, gone=dao.treasury_proposals[number])
    return proposal


def _about_treasury_proposal(dao: Dao, event: Event, number: int, in_timeline: bool = True) -> TreasuryProposal | None:
    state = dao.state
    state.treasury_proposals = max(state.treasury_proposals, number + 1)
    if in_timeline:
        dao.add_to_timeline(event, "treasury_proposal", number)
    dao.signal(event, "treasury_proposals")
    proposal = dao.treasury_proposals.get(number)
    if proposal and proposal.maybe_cancelled:
        _settle_doubt(dao, event, alive=proposal, gone=dao.loan_proposals[number])
    return proposal


def _settle_doubt(dao: Dao, event: Event, alive: Proposal, gone: Proposal) -> None:
    alive.maybe_cancelled = gone.maybe_cancelled = False
    set_status(gone, event, "cancelled")
    dao.signal(event, "loan_proposals", "treasury_proposals")


def _editable_until(dao: Dao, event: Event) -> int | None:
    period = dao.state.editing_period
    return None if period is None else int(event.origin.closed_at.timestamp()) + period


def _could_be_cancelled(proposal: Proposal, time: int) -> bool:
    """A treasury proposal can be cancelled in the last second of its editing period, and a loan proposal cannot."""
    return proposal.status == "pending" and (proposal.editable_until is None or time <= proposal.editable_until)


def _announce(
    dao: Dao, event: Event, proposal: LoanProposal | TreasuryProposal, tone: Tone, title: str, news: str
) -> None:
    """Tells whoever stands to be paid, if the outcome was still open."""
    if proposal.status == "pending":
        kind, payee = (
            ("Loan", proposal.borrower) if isinstance(proposal, LoanProposal) else ("Treasury", proposal.destination)
        )
        dao.notify(event, payee, tone, title, f"{kind} proposal #{proposal.id} {news}.")
