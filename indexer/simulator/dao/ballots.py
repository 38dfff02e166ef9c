"""Counting votes, which is the same for loans, withdrawals and extensions."""

from ledgerfold.indexer.simulator.dao.contract import MAX_OWN_WEIGHT, Contract, require
from ledgerfold.indexer.simulator.dao.storage import BASIS, Ballot
from ledgerfold.indexer.simulator.xdr import address, boolean, i128, u32


def require_vote(dao: Contract, ballot: Ballot, voter: str) -> None:
    dao.active_member(voter)
    require(ballot.status == "pending", "the vote is over")
    require(voter not in ballot.voters, "they have voted")


def cast(dao: Contract, ballot: Ballot, prefix: str, number: int, voter: str, support: bool) -> bool:
    """Says whether the ballot has passed. From g3 it is rejected as soon as it cannot."""
    ballot.voters.add(voter)
    if support:
        ballot.for_votes += dao.voting_weight(voter)
    else:
        ballot.against_votes += dao.voting_weight(voter)
    dao.emit(f"{prefix}_vote", u32(number), address(voter), boolean(support))

    share = dao.policy.treasury_threshold if prefix == "tre" else dao.policy.quorum_bps or dao.threshold
    lacking = (dao.active_members * share + BASIS - 1) // BASIS - ballot.for_votes
    yet_to_vote = max(dao.active_members - len(ballot.voters), 0)
    if dao.generation >= 3 and lacking > yet_to_vote * MAX_OWN_WEIGHT:
        ballot.status = "rejected"
        dao.emit(f"{prefix}_rej", u32(number), i128(ballot.for_votes), i128(ballot.against_votes))
    return lacking <= 0
