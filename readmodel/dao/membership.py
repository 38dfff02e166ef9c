"""Changing a member while every sum over members stays right."""

from collections.abc import Iterator
from contextlib import contextmanager

from ledgerfold.readmodel import Event
from ledgerfold.readmodel.dao.model import Dao
from ledgerfold.readmodel.dao.tables import Member
from ledgerfold.readmodel.dao.weights import own_weight


@contextmanager
def changing(dao: Dao, event: Event, address: str) -> Iterator[Member]:
    """Takes the member out of the sums, and puts them back as they are afterwards."""
    member = dao.members.get(address)
    if member is None:
        named = dao.names.get(address)
        member = dao.members.add(Member(address, name=named.name if named else None))
    state, was_unseen = dao.state, member.joined_ledger is None and not member.exited
    _count(dao, member, -1)
    yield member
    if was_unseen and member.exited and state.unseen_members:
        state.unseen_members -= 1
        state.active_members -= 1
    _count(dao, member, +1)
    state.total_members = max(state.total_members, state.joined_members, state.active_members)
    member.active_since = None if member.exited else member.joined_ledger
    member.updated_at = event.origin.closed_at
    dao.signal(event, "members")


def _count(dao: Dao, member: Member, sign: int) -> None:
    state, has_joined = dao.state, member.joined_ledger is not None
    state.joined_members += sign * has_joined
    if member.exited:
        return
    state.active_members += sign * has_joined
    state.total_staked += sign * member.stake
    state.total_contribution += sign * member.contribution
    if member.delegate:
        dao.delegated_weights[member.delegate].weight += sign * own_weight(dao, member)
