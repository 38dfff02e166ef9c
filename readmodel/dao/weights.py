"""What a vote weighs."""

from math import isqrt

from ledgerfold.readmodel.dao.model import Dao
from ledgerfold.readmodel.dao.tables import Member

_STAKE_PER_STEP, _LARGEST_BONUS = 100, 5


def own_weight(dao: Dao, member: Member) -> int:
    if member.own_weight is not None:
        return member.own_weight
    if member.stake < _STAKE_PER_STEP:
        return 1
    steps = member.stake // _STAKE_PER_STEP
    is_linear = (dao.settings.stake_curve or dao.state.curve) == "linear"
    return 1 + min(steps if is_linear else isqrt(steps), _LARGEST_BONUS)


def voting_weight(dao: Dao, address: str) -> int:
    """Delegation has no chains: one who has delegated weighs nothing, whoever delegates to them."""
    member = dao.members.get(address)
    if member and member.delegate:
        return 0
    delegated = dao.delegated_weights.get(address)
    return (own_weight(dao, member) if member else 1) + (delegated.weight if delegated else 0)


def pass_weight_on(dao: Dao, member: Member, sign: int) -> None:
    """Adds an active member's own weight to their delegate's, or with a sign of -1 takes it back."""
    if member.delegate and not member.exited:
        dao.delegated_weights[member.delegate].weight += sign * own_weight(dao, member)
