"""Changing a member while every sum over members stays right."""

from collections.abc import Iterator
from contextlib import contextmanager

from ledgerfold.readmodel import Event
from ledgerfold.readmodel.dao.model import Dao
from ledgerfold.readmodel.dao.tables import Member, State
from ledgerfold.readmodel.dao.weights import pass_weight_on


def about_member(dao: Dao, event: Event, address: str) -> Member:
    """What any event about a member does. One who joined before indexing began gets their row here."""
    member = dao.members.get(address)
    if member is None:
        named = dao.names.get(address)
        member = dao.members.add(Member(address, name=named.name if named else None))
    member.updated_at = event.origin.closed_at
    dao.signal(event, "members")
    return member


@contextmanager
def changing(dao: Dao, event: Event, address: str) -> Iterator[Member]:
    """Takes the member out of the sums, and puts them back as they are afterwards."""
    state, member = dao.state, about_member(dao, event, address)
    was_unseen = member.joined_ledger is None and not member.exited
    _count(dao, state, member, -1)
    yield member
    if was_unseen and member.exited and state.unseen_members:
        state.unseen_members -= 1
        state.active_members -= 1
    _count(dao, state, member, +1)
    state.total_members = max(state.total_members, state.joined_members, state.active_members)
    member.active_since = None if member.exited else member.joined_ledger


def _count(dao: Dao, state: State, member: Member, sign: int) -> None:
    has_joined = member.joined_ledger is not None
    state.joined_members += sign * has_joined
    if member.exited:
        return
    state.active_members += sign * has_joined
    state.total_staked += sign * member.stake
    state.total_contribution += sign * member.contribution
    pass_weight_on(dao, member, sign)
