"""Joining, leaving, staking, delegating, names and yield."""

from ledgerfold.indexer.simulator.dao.contract import Contract, call, require
from ledgerfold.indexer.simulator.dao.storage import Member
from ledgerfold.indexer.simulator.xdr import address, i128, string, struct, u64


@call()
def join(dao: Contract, who: str) -> None:
    require(not dao.is_active(who), "they are a member already")
    fee = dao.membership_fee
    dao.members[who] = Member(fee, dao.now, dao.ledger, yield_snapshots=dict(dao.yield_accumulators))
    dao.active_members += 1
    dao.total_contribution += fee
    dao.treasury[dao.token] += fee
    dao.emit("joined", address(who), i128(fee))


@call()
def leave(dao: Contract, who: str) -> None:
    member = dao.active_member(who)
    require(not member.has_active_loan, "they have a loan")
    share = dao.treasury[dao.token] * member.contribution // (dao.total_contribution or 1)
    if dao.generation == 4:
        _release_name(dao, who)
    for asset in dao.yield_accumulators:
        if asset != dao.token and (paid := dao.pending_yield(who, asset)):
            dao.emit("exit_a", address(who), address(asset), i128(paid))
    dao.emit("exited", address(who), i128(share), g4=(i128(dao.pending_yield(who, dao.token)),))
    member.active, member.exit_share, member.exited_ledger = False, share, dao.ledger
    dao.active_members -= 1
    dao.total_contribution -= member.contribution
    dao.treasury[dao.token] -= share
    del dao.stakes[who]


@call()
def stake(dao: Contract, who: str, amount: int) -> None:
    """A negative amount unstakes."""
    dao.active_member(who)
    require(amount and dao.stakes[who] + amount >= 0, "the amount is zero, or more than is staked")
    dao.stakes[who] += amount
    symbol = "staked" if amount > 0 else "unstaked"
    dao.emit(symbol, address(who), i128(abs(amount)), i128(dao.stakes[who]), g4=(i128(dao.own_weight(who)),))


@call(since=4)
def delegate(dao: Contract, who: str, to: str) -> None:
    require(who != to and dao.is_active(who) and dao.is_active(to), "it takes two active members")
    if who in dao.delegates:
        dao.delegators[dao.delegates[who]].remove(who)
    dao.delegates[who] = to
    dao.delegators[to].add(who)
    dao.emit("delegate", address(who), address(to))


@call()
def register_name(dao: Contract, who: str, name: str) -> None:
    require(name not in dao.names.values(), "the name is taken")
    if dao.generation == 4:
        dao.active_member(who)
        _release_name(dao, who)
    dao.names[who] = name
    dao.emit("name_reg", string(name), address(who))


def _release_name(dao: Contract, who: str) -> None:
    if who in dao.names:
        dao.emit("name_rel", string(dao.names.pop(who)), address(who))


@call()
def claim(dao: Contract, who: str, asset: str) -> None:
    member, amount = dao.active_member(who), dao.pending_yield(who, asset)
    require(amount, "there is nothing to claim")
    member.yield_snapshots[asset] = dao.yield_accumulators[asset]
    if asset != dao.token:
        dao.emit("clm_ast", address(who), address(asset), i128(amount))
        return
    dao.claimed[who] += amount
    if dao.generation == 4:
        data = struct(amount=i128(amount), member=address(who), timestamp=u64(dao.now))
        dao.publish("claimed", data, address(who), i128(amount))
    else:
        dao.emit("claimed", address(who), i128(amount))


def distribute(dao: Contract, asset: str, interest: int) -> None:
    active, carries = dao.active_members, dao.generation >= 3
    if not active or interest < (1 if carries else active):
        return
    each, remainder = divmod(interest + dao.yield_remainders[asset], active)
    dao.yield_accumulators[asset] += each
    dao.yield_remainders[asset] = remainder if carries else 0
    dao.distributions.append((asset, interest))
    dao.emit("interest", i128(interest), i128(active), g4=(address(asset),))
