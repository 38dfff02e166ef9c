"""Interest is split equally among the active members, who claim it later."""

from ledgerfold.readmodel import Event
from ledgerfold.readmodel.dao.events import AssetClaimed, AssetPaidAtExit, Claimed, ClaimedInTopics, InterestCollected
from ledgerfold.readmodel.dao.membership import about_member
from ledgerfold.readmodel.dao.model import Dao, projection
from ledgerfold.readmodel.dao.tables import InterestDistribution, YieldPool, YieldSnapshot


@projection.on
def interest_collected(event: InterestCollected, dao: Dao) -> None:
    state, at, members = dao.state, event.origin, event.active_members
    if members < 1:
        raise ValueError(f"interest cannot be split among {members} members")
    asset = event.asset or state.base_token
    if not dao.check(event, "active_members", state.active_members, members):
        state.unseen_members = max(0, state.unseen_members + members - state.active_members)
        state.active_members, state.total_members = members, max(members, state.total_members)
    pool = pool_of(dao, asset)
    share, remainder = divmod(event.amount + pool.carry, members)
    pool.per_member += share
    pool.carry = 0 if dao.repayment_field == "paid" else remainder  # up to g2 the remainder is dropped
    dao.totals[asset].interest_collected += event.amount
    state.interest_distributions += 1
    dao.interest_distributions.add(
        InterestDistribution(
            at.id, state.interest_distributions, at.ledger, event.amount, members, asset, at.tx_hash, at.closed_at
        )
    )
    dao.lead_in(event, event.amount)
    dao.signal(event, "interest")
    dao.signal(event, "members")


@projection.on
def claimed(event: Claimed | ClaimedInTopics, dao: Dao) -> None:
    pay_yield(dao, event, event.member, dao.state.base_token, event.amount)
    about_member(dao, event, event.member).pending_claimed += event.amount
    dao.notify(event, event.member, "success", "Yield claimed", f"You claimed {event.amount} of yield.")


@projection.on
def asset_claimed(event: AssetClaimed, dao: Dao) -> None:
    pay_yield(dao, event, event.member, event.asset, event.amount)
    dao.notify(
        event, event.member, "success", "Yield claimed", f"You claimed {event.amount} of yield in {event.asset}."
    )


@projection.on
def asset_paid_at_exit(event: AssetPaidAtExit, dao: Dao) -> None:
    pay_yield(dao, event, event.member, event.asset, event.amount)


def pay_yield(dao: Dao, event: Event, address: str, asset: str, published: int) -> None:
    pool, snapshot, member = pool_of(dao, asset), dao.yield_snapshots.get((address, asset)), dao.members.get(address)
    pending = 0 if member and member.exited else pool.per_member - (snapshot.per_member if snapshot else 0)
    dao.check(event, "yield_paid", pending, published)
    dao.yield_snapshots.add(YieldSnapshot(address, asset, pool.per_member))
    dao.signal(event, "members")


def forfeit_yield(dao: Dao, address: str) -> None:
    """In every asset."""
    number = 0
    while pool := dao.yield_pools.get(number):
        dao.yield_snapshots.add(YieldSnapshot(address, pool.asset, pool.per_member))
        number += 1


def pool_of(dao: Dao, asset: str) -> YieldPool:
    number = 0
    while (pool := dao.yield_pools.get(number)) and pool.asset != asset:
        number += 1
    return pool or dao.yield_pools.add(YieldPool(number, asset))
