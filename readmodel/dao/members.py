"""Joining, leaving, staking, delegating and names."""

from ledgerfold.readmodel import Event
from ledgerfold.readmodel.dao.events import Delegated, Exited, Joined, NameRegistered, NameReleased, StakeChanged
from ledgerfold.readmodel.dao.membership import about_member, changing
from ledgerfold.readmodel.dao.model import Dao, projection
from ledgerfold.readmodel.dao.tables import Name
from ledgerfold.readmodel.dao.weights import own_weight, pass_weight_on, voting_weight
from ledgerfold.readmodel.dao.yields import forfeit_yield, pay_yield


@projection.on
def joined(event: Joined, dao: Dao) -> None:
    with changing(dao, event, event.member) as member:
        member.joined_ledger, member.contribution = event.origin.ledger, event.fee
        member.exited = member.has_active_loan = False
        member.exit_share = member.exited_ledger = None
    forfeit_yield(dao, event.member)
    dao.notify(event, event.member, "success", "Welcome", "You are now a member of the DAO.")


@projection.on
def exited(event: Exited, dao: Dao) -> None:
    if event.yield_paid is not None:
        pay_yield(dao, event, event.member, dao.state.base_token, event.yield_paid)
    with changing(dao, event, event.member) as member:
        member.exited, member.exit_share, member.exited_ledger = True, event.share, event.origin.ledger
        member.stake, member.own_weight = 0, None
    forfeit_yield(dao, event.member)
    dao.notify(
        event, event.member, "info", "You have left", f"You left the DAO, and were paid a share of {event.share}."
    )


@projection.on
def stake_changed(event: StakeChanged, dao: Dao) -> None:
    state, member = dao.state, about_member(dao, event, event.member)
    if event.voting_weight is not None:
        state.curve = "square_root"
    if not member.exited:
        state.total_staked += event.new_stake - member.stake
    pass_weight_on(dao, member, -1)
    member.stake, member.own_weight = event.new_stake, None
    if (published := event.voting_weight) is not None:
        member.own_weight = ours = own_weight(dao, member)
        # Whether the published weight counts delegation is not known, so either reading passes.
        if published != ours and published != voting_weight(dao, event.member):
            dao.check(event, "voting_weight", ours, published)
            member.own_weight = published
    pass_weight_on(dao, member, +1)


@projection.on
def delegated(event: Delegated, dao: Dao) -> None:
    dao.state.curve = "square_root"
    with changing(dao, event, event.delegator) as member:
        member.delegate = event.delegatee


@projection.on
def name_registered(event: NameRegistered, dao: Dao) -> None:
    dao.names.add(Name(event.owner, event.name))
    _show_name(dao, event, event.owner, event.name)


@projection.on
def name_released(event: NameReleased, dao: Dao) -> None:
    del dao.names[event.owner]
    _show_name(dao, event, event.owner, None)


def _show_name(dao: Dao, event: Event, owner: str, name: str | None) -> None:
    """A name alone makes nobody a member."""
    if member := dao.members.get(owner):
        member.name, member.updated_at = name, event.origin.closed_at
    dao.signal(event, "members")
