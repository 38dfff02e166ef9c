"""Loan proposals and treasury proposals, which are numbered separately: how they are made, and how they end.

A status changes only when an event says so, never from the tally or the clock.
"""

from ledgerfold.readmodel import Event
from ledgerfold.readmodel.dao import events
from ledgerfold.readmodel.dao.mentions import about_either, about_loan_proposal, about_treasury_proposal
from ledgerfold.readmodel.dao.model import Dao, projection
from ledgerfold.readmodel.dao.tables import LoanProposal, Tone, TreasuryProposal


@projection.on
def asset_named(event: events.AssetNamed, dao: Dao) -> None:
    dao.lead_in(event, event.id, event.asset)


@projection.on
def loan_requested(event: events.LoanRequested, dao: Dao) -> None:
    state, named = dao.state, dao.led_in_by(event, "loan_asst")
    if event.asset:
        state.is_g4 = True
        if not named:  # so it is the base token, which is news if indexing began after `init`
            state.base_token = event.asset
    earlier = dao.issued_before(event, dao.loan_proposals, event.id, state.loan_proposals)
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
            timeline=earlier.timeline if earlier else "",
        )
    )
    state.saw_loan_proposal(event.id)
    about_loan_proposal(dao, event, event.id)
    dao.notify(event, event.borrower, "info", "Loan requested", f"Voting has opened on loan proposal #{event.id}.")


@projection.on
def withdrawal_proposed(event: events.WithdrawalProposed, dao: Dao) -> None:
    named = dao.led_in_by(event, "tre_asset")
    earlier = dao.issued_before(event, dao.treasury_proposals, event.id, dao.state.treasury_proposals)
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
            timeline=earlier.timeline if earlier else "",
        )
    )
    dao.state.saw_treasury_proposal(event.id)
    about_treasury_proposal(dao, event, event.id)


@projection.on
def loan_edited(event: events.LoanEdited, dao: Dao) -> None:
    if proposal := about_loan_proposal(dao, event, event.id):
        proposal.amount, proposal.total_repayment = event.amount, event.total_repayment
        proposal.updated_at = event.origin.closed_at


@projection.on
def waiting_for_funds(event: events.WaitingForFunds, dao: Dao) -> None:
    if proposal := about_either(dao, event, event.id):
        _announce(dao, event, proposal, "info", "Proposal passed", "has passed, and waits for treasury funds")
        proposal.become("approved_pending_disbursement", event.origin.closed_at)


@projection.on
def rejected(event: events.Rejected, dao: Dao) -> None:
    if proposal := about_either(dao, event, event.id):
        published = (event.for_votes, event.against_votes)
        dao.check(event, "tallies", (proposal.votes_for, proposal.votes_against), published)
        proposal.votes_for, proposal.votes_against = published
        _announce(dao, event, proposal, "warning", "Proposal rejected", "was turned down, as it could not reach quorum")
        proposal.become("rejected", event.origin.closed_at)


@projection.on
def loan_proposal_expired(event: events.LoanProposalExpired, dao: Dao) -> None:
    if proposal := about_loan_proposal(dao, event, event.id):
        _announce(dao, event, proposal, "warning", "Proposal expired", "ran out of time before it reached quorum")
        proposal.become("expired" if dao.state.is_g4 else "rejected", event.origin.closed_at)


@projection.on
def withdrawal_expired(event: events.WithdrawalExpired, dao: Dao) -> None:
    if proposal := about_treasury_proposal(dao, event, event.id, in_timeline=False):
        proposal.become("expired", event.origin.closed_at)


@projection.on
def withdrawal_executed(event: events.WithdrawalExecuted, dao: Dao) -> None:
    if proposal := about_treasury_proposal(dao, event, event.id):
        proposal.executed_ledger = event.origin.ledger
        proposal.become("executed", event.origin.closed_at)
    dao.notify(event, event.destination, "success", "Treasury payment", f"The treasury has paid you {event.amount}.")


def _editable_until(dao: Dao, event: Event) -> int | None:
    period = dao.state.editing_period
    return None if period is None else int(event.origin.closed_at.timestamp()) + period


def _announce(
    dao: Dao, event: Event, proposal: LoanProposal | TreasuryProposal, tone: Tone, title: str, news: str
) -> None:
    """Tells whoever stands to be paid, if the outcome was still open."""
    if proposal.status == "pending":
        kind, payee = (
            ("Loan", proposal.borrower) if isinstance(proposal, LoanProposal) else ("Treasury", proposal.destination)
        )
        dao.notify(event, payee, tone, title, f"{kind} proposal #{proposal.id} {news}.")
