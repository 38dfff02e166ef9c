"""What admins do. The first admin makes every call."""

from dataclasses import asdict

from ledgerfold.indexer.simulator.dao.contract import Contract, call, require
from ledgerfold.indexer.simulator.dao.storage import BASIS, Policy
from ledgerfold.indexer.simulator.xdr import address, i128, struct, u32, u64, void

TIMELOCK_SECONDS = 10


@call(pausable=False)
def add_admin(dao: Contract, who: str) -> None:
    require(who not in dao.admins, "they are an admin already")
    dao.admins.append(who)
    dao.publish("admin_add", address(who))


@call(pausable=False)
def remove_admin(dao: Contract, who: str) -> None:
    require(who in dao.admins and len(dao.admins) > 1, "they are no admin, or the last")
    dao.admins.remove(who)
    dao.publish("admin_rem", address(who))


@call(pausable=False)
def set_threshold(dao: Contract, threshold: int) -> None:
    require(0 < threshold <= BASIS, "a threshold is 1 to 10,000 basis points")
    if dao.generation == 4:
        dao.emit("threshold", u32(dao.threshold), u32(threshold))
    else:
        dao.publish("threshold", u32(threshold))
    dao.threshold = threshold


@call(pausable=False)
def set_paused(dao: Contract, paused: bool) -> None:
    require(paused != dao.paused, "it is so already")
    dao.paused = paused
    dao.publish("paused" if paused else "unpaused", _caller(dao) if dao.generation == 4 else void())


@call(since=4, pausable=False)
def set_pauser(dao: Contract, who: str) -> None:
    dao.emit("pset", address(dao.pauser) if dao.pauser else void(), address(who))
    dao.pauser = who


@call(since=4, pausable=False)
def revoke_pauser(dao: Contract) -> None:
    require(dao.pauser, "there is no pauser")
    dao.emit("prev", address(dao.pauser), _caller(dao))
    dao.pauser = None


@call(pausable=False)
def propose_policy(dao: Contract, policy: Policy) -> None:
    """Before g4 it takes effect at once."""
    if dao.generation < 4:
        dao.policy = policy
        dao.publish("policy", void())
        return
    require(not dao.proposed_policy, "a policy is proposed already")
    dao.proposed_policy = (policy, earliest := dao.now + TIMELOCK_SECONDS)
    dao.emit("pol_prop", _caller(dao), u64(earliest))


@call(since=4, pausable=False)
def cancel_policy(dao: Contract) -> None:
    require(dao.proposed_policy, "no policy is proposed")
    dao.proposed_policy = None
    dao.publish("pol_canc", _caller(dao))


@call(since=4, pausable=False)
def adopt_policy(dao: Contract) -> None:
    require(dao.proposed_policy and dao.now >= dao.proposed_policy[1], "no policy has waited out its timelock")
    assert dao.proposed_policy
    old, dao.policy, dao.proposed_policy = dao.policy, dao.proposed_policy[0], None
    dao.emit("policy", _encoded(old), _encoded(dao.policy))


@call(since=4, pausable=False)
def propose_token(dao: Contract, token: str) -> None:
    require(token not in dao.assets, "the token is allowed already")
    dao.proposed_tokens.append((token, earliest := dao.now + TIMELOCK_SECONDS))
    dao.emit("tok_prop", u32(len(dao.proposed_tokens) - 1), _caller(dao), address(token), u64(earliest))


@call(since=4, pausable=False)
def add_token(dao: Contract, number: int) -> None:
    token, earliest = dao.proposed_tokens[number]
    require(token not in dao.assets and dao.now >= earliest, "the token is allowed already, or still timelocked")
    dao.assets.append(token)
    dao.emit("tok_add", u32(number), _caller(dao), address(token))


@call(since=4, pausable=False)
def remove_token(dao: Contract, number: int) -> None:
    token, _ = dao.proposed_tokens[number]
    require(token in dao.assets, "the token is not allowed")
    dao.assets.remove(token)
    dao.emit("tok_rem", u32(number), _caller(dao), address(token))


@call(since=4, pausable=False)
def bump_ttl(dao: Contract) -> None:
    dao.publish("TtlBumped", void())


def _caller(dao: Contract) -> bytes:
    return address(dao.admins[0])


def _encoded(policy: Policy) -> bytes:
    def field(name: str, value: int) -> bytes:
        if name == "membership_contribution":
            return i128(value)
        return u64(value) if name.endswith(("_duration", "_period")) else u32(value)

    return struct({name: field(name, value) for name, value in asdict(policy).items()})
