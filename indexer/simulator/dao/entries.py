"""The contract's storage as the ledger entries that `getLedgerEntries` serves. Votes and documents are left out."""

from collections.abc import Iterator
from dataclasses import asdict

from ledgerfold.indexer.simulator.dao.contract import Contract
from ledgerfold.indexer.simulator.dao.storage import Proposal
from ledgerfold.indexer.simulator.xdr import address, boolean, i128, string, struct, symbol, u32, u64, vec

_POLICY_FIELDS = {1: 7, 2: 9, 3: 12, 4: 13}  # by generation


def key(name: str, *arguments: str | int) -> bytes:
    return vec(symbol(name), *(u32(each) if isinstance(each, int) else address(each) for each in arguments))


def store_entries(dao: Contract) -> None:
    """Call it once a ledger has closed. It costs as much as the DAO is large, so no call of the contract does."""
    storage = dict([*_members(dao), *_lending(dao), *_withdrawals(dao)])
    if dao.generation >= 3:
        storage |= {key("YieldRemainder", *_per(dao, a)): i128(each) for a, each in dao.yield_remainders.items()}
    dao.chain.state.replace(dao.address, storage, instance=dict(_instance(dao)))


def _per(dao: Contract, asset: str) -> list[str]:
    return [asset] if dao.generation == 4 else []


def _variant(status: str) -> bytes:
    return vec(symbol(status.title().replace("_", "")))


def _instance(dao: Contract) -> Iterator[tuple[bytes, bytes]]:
    policy = list(asdict(dao.policy).items())[: _POLICY_FIELDS[dao.generation]]
    yield key("Policy"), struct({name: i128(value) for name, value in policy})
    yield key("Token"), address(dao.token)
    yield key("Admins"), vec(*map(address, dao.admins))
    yield key("Members"), vec(*map(address, dao.members))
    yield key("TotalMembers"), u32(len(dao.members))
    yield key("ActiveMembers"), u32(dao.active_members)
    yield key("TotalStaked"), i128(dao.stakes.total())
    yield key("NextProposalId"), u32(len(dao.loan_proposals))
    yield key("NextTreasuryId"), u32(len(dao.treasury_proposals))
    if dao.generation >= 2:
        for asset, earned in dao.yield_accumulators.items():
            yield key("YieldAccumulator", *_per(dao, asset)), i128(earned)


def _members(dao: Contract) -> Iterator[tuple[bytes, bytes]]:
    for who, member in dao.members.items():
        status = _variant("active_member" if member.active else "inactive")
        contribution, has_loan = i128(member.contribution), boolean(member.has_active_loan)
        yield key("Member", who), struct(status=status, contribution=contribution, has_active_loan=has_loan)
        if dao.generation >= 2:
            for asset, earned in member.yield_snapshots.items():
                yield key("MemberYieldSnapshot", who, *_per(dao, asset)), i128(earned)
        elif pending := dao.pending_yield(who, dao.token):
            yield key("PendingYield", who), i128(pending)
    yield from ((key("Stake", who), i128(stake)) for who, stake in dao.stakes.items())
    yield from ((key("NameOf", who), string(name)) for who, name in dao.names.items())
    yield from ((key("Delegation", who), address(to)) for who, to in dao.delegates.items())


def _proposal(dao: Contract, proposal: Proposal, votes_cast: int, **fields: bytes) -> bytes:
    return struct(
        fields | ({"votes_cast": u32(votes_cast)} if dao.generation >= 3 else {}),
        amount=i128(proposal.amount),
        status=_variant(proposal.status),
        for_votes=i128(proposal.for_votes),
        against_votes=i128(proposal.against_votes),
    )


def _lending(dao: Contract) -> Iterator[tuple[bytes, bytes]]:
    for each in dao.loan_proposals:
        terms = {"borrower": address(each.proposer), "total_repayment": i128(each.total_repayment)}
        yield key("LoanProposal", each.id), _proposal(dao, each, len(each.voters), **terms)
        if each.asset != dao.token:
            yield key("LoanAsset", each.id), address(each.asset)
    for loan in dao.loans.values():
        stored = struct(
            borrower=address(loan.proposal.proposer),
            principal=i128(loan.principal),
            total_repayment=i128(loan.total_repayment),
            amount_repaid=i128(loan.amount_repaid),
            due_time=u64(loan.due_time),
            status=_variant(loan.status),
        )
        yield key("Loan", loan.id), stored


def _withdrawals(dao: Contract) -> Iterator[tuple[bytes, bytes]]:
    for each in dao.treasury_proposals:
        votes_cast = len(each.voters) * (2 if dao.generation == 4 else 1)  # as the contract miscounts them
        terms = {"destination": address(each.destination), "private": boolean(each.private)}
        yield key("TreasuryProposal", each.id), _proposal(dao, each, votes_cast, **terms)
        if each.asset != dao.token:
            yield key("TreasuryAsset", each.id), address(each.asset)
