"""Proposals for a loan or a withdrawal, from their making to their outcome."""

from collections.abc import Mapping

from ledgerfold.indexer.simulator.dao import ballots, lending
from ledgerfold.indexer.simulator.dao.contract import Contract, call, require
from ledgerfold.indexer.simulator.dao.storage import BASIS, LoanProposal, Proposal, TreasuryProposal
from ledgerfold.indexer.simulator.xdr import address, boolean, i128, symbol, u32, u64, vec

MAX_BATCH = 10


@call()
def request_loan(dao: Contract, who: str, amount: int, asset: str) -> LoanProposal:
    member, policy, now = dao.active_member(who), dao.policy, dao.now
    require(not member.has_active_loan, "they have a loan")
    require(now >= member.joined_at + policy.min_membership_duration, "they joined too recently")
    require(now >= member.last_loan_at + policy.cooldown_period, "they borrowed too recently")
    _require_lendable(dao, amount, asset)
    proposal = LoanProposal(
        id=len(dao.loan_proposals),
        proposer=who,
        amount=amount,
        asset=asset,
        created_ledger=dao.ledger,
        editing_ends=now + policy.editing_period,
        voting_ends=now + policy.editing_period + policy.voting_period,
        total_repayment=lending.price(dao, amount, asset),
        duration=policy.max_loan_duration,
    )
    dao.loan_proposals.append(proposal)
    if asset != dao.token:
        dao.emit("loan_asst", u32(proposal.id), address(asset))
    dao.emit(
        "loan_req", u32(proposal.id), address(who), i128(amount), i128(proposal.total_repayment), g4=(address(asset),)
    )
    return proposal


@call()
def edit(dao: Contract, proposal: LoanProposal, amount: int) -> None:
    require(proposal.status == "pending" and dao.now < proposal.editing_ends, "it can no longer be edited")
    _require_lendable(dao, amount, proposal.asset)
    proposal.amount, proposal.total_repayment = amount, lending.price(dao, amount, proposal.asset)
    proposal.duration = dao.policy.max_loan_duration
    dao.emit("loan_edit", u32(proposal.id), address(proposal.proposer), i128(amount), i128(proposal.total_repayment))


def _require_lendable(dao: Contract, amount: int, asset: str) -> None:
    require(asset in dao.assets, "the asset is not allowed")
    require(0 < amount * BASIS <= dao.treasury[asset] * dao.policy.max_loan_to_treasury_ratio, "it cannot lend that")


@call()
def vote_on_loans(dao: Contract, voter: str, votes: Mapping[LoanProposal, bool]) -> None:
    require(len(votes) <= (MAX_BATCH if dao.generation == 4 else 1), "that is too many votes for one call")
    for proposal in votes:
        ballots.require_vote(dao, proposal, voter)
        require(proposal.editing_ends <= dao.now <= proposal.voting_ends, "voting is not open")
        _require_payable(dao, proposal)
    for proposal, support in votes.items():
        _count(dao, proposal, voter, support)


@call()
def propose_withdrawal(dao: Contract, who: str, amount: int, asset: str, to: str, private: bool) -> TreasuryProposal:
    dao.active_member(who)
    require(asset in dao.assets and 0 < amount <= dao.treasury[asset], "the treasury does not hold that")
    proposal = TreasuryProposal(
        id=len(dao.treasury_proposals),
        proposer=who,
        amount=amount,
        asset=asset,
        created_ledger=dao.ledger,
        editing_ends=dao.now + dao.policy.editing_period,
        voting_ends=dao.now + dao.policy.voting_period if dao.generation >= 3 else 2**64 - 1,
        destination=to,
        private=private,
    )
    dao.treasury_proposals.append(proposal)
    if asset != dao.token:
        dao.emit("tre_asset", u32(proposal.id), address(asset))
    dao.emit("tre_prop", u32(proposal.id), i128(amount), address(to), boolean(private))
    return proposal


@call()
def vote_on_withdrawal(dao: Contract, proposal: TreasuryProposal, voter: str, support: bool) -> None:
    _require_open(dao, proposal, voter)
    require(not proposal.private, "the ballot is private")
    _count(dao, proposal, voter, support)


@call()
def commit(dao: Contract, proposal: TreasuryProposal, voter: str, support: bool) -> None:
    _require_open(dao, proposal, voter)
    require(proposal.private and voter not in proposal.commitments, "the ballot is open, or they have committed")
    proposal.commitments[voter] = support
    dao.emit("committed", u32(proposal.id), address(voter))


@call()
def reveal(dao: Contract, proposal: TreasuryProposal, voter: str) -> None:
    _require_open(dao, proposal, voter)
    require(voter in proposal.commitments, "they have not committed")
    support = proposal.commitments.pop(voter)
    dao.emit("revealed", u32(proposal.id), address(voter), boolean(support))
    _count(dao, proposal, voter, support)


def _require_open(dao: Contract, proposal: TreasuryProposal, voter: str) -> None:
    ballots.require_vote(dao, proposal, voter)
    require(dao.now <= proposal.voting_ends, "voting is not open")
    _require_payable(dao, proposal)


def _require_payable(dao: Contract, proposal: Proposal) -> None:
    """Before g3 nothing can wait for funds. The model refuses any vote then, not only the deciding one."""
    require(dao.generation >= 3 or _is_funded(dao, proposal), "the treasury is short")


def _is_funded(dao: Contract, proposal: Proposal) -> bool:
    return dao.treasury[proposal.asset] >= proposal.amount


def _count(dao: Contract, proposal: Proposal, voter: str, support: bool) -> None:
    prefix = "loan" if isinstance(proposal, LoanProposal) else "tre"
    if not ballots.cast(dao, proposal, prefix, proposal.id, voter, support):
        return
    if _is_funded(dao, proposal):
        _pay(dao, proposal)
    else:
        proposal.status = "approved_pending_disbursement"
        dao.emit(f"{prefix}_wait", u32(proposal.id), i128(proposal.amount))


@call(since=3)
def disburse(dao: Contract, proposal: Proposal) -> None:
    require(proposal.status == "approved_pending_disbursement", "it is not waiting")
    require(_is_funded(dao, proposal), "the treasury is short")
    _pay(dao, proposal)


def _pay(dao: Contract, proposal: Proposal) -> None:
    match proposal:
        case LoanProposal():
            lending.pay_out(dao, proposal)
        case TreasuryProposal():
            proposal.status, proposal.executed_ledger = "executed", dao.ledger
            dao.treasury[proposal.asset] -= proposal.amount
            dao.emit("tre_exec", u32(proposal.id), i128(proposal.amount), address(proposal.destination))


@call(since=2)
def expire(dao: Contract, proposal: Proposal) -> None:
    is_loan = isinstance(proposal, LoanProposal)
    require(is_loan or dao.generation == 4, "this generation does not expire withdrawals")
    require(proposal.status == "pending" and dao.now > proposal.voting_ends, "it has not lapsed")
    proposal.status = "expired" if dao.generation == 4 else "rejected"
    dao.emit("loan_exp" if is_loan else "tre_exp", u32(proposal.id), address(proposal.proposer))


@call(since=4)
def cancel(dao: Contract, proposal: Proposal) -> None:
    if isinstance(proposal, LoanProposal):
        in_time = dao.now < proposal.editing_ends and not proposal.voters
    else:
        in_time = dao.now <= proposal.editing_ends
    require(proposal.status == "pending" and in_time, "it can no longer be cancelled")
    proposal.status = "cancelled"
    dao.emit("prop_canc", u32(proposal.id), u64(dao.now))


@call()
def attach_document(dao: Contract, proposal: Proposal, who: str) -> None:
    dao.active_member(who)
    kind = "Loan" if isinstance(proposal, LoanProposal) else "Treasury"
    dao.documents.append((kind, proposal.id, who))
    dao.emit("doc_attn", vec(symbol(kind)), u32(proposal.id), address(who))
