"""What the markets of every protocol are made of."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.horizon import Account, Operation
from ledgerfold.indexer.simulator.state import ContractError, State

T = TypeVar("T")
Raw: TypeAlias = Mapping[str, Any]  # a raw state, or a part of one, as JSON

_STRANGER = xdr.account(-2)


def variant(name: str, *fields: bytes) -> bytes:
    return xdr.vec(xdr.symbol(name), *fields)


def stellar(asset: str) -> bytes:
    return variant("Stellar", xdr.address(asset))


def optional(encode: Callable[[T], bytes], value: T | None) -> bytes:
    return xdr.void() if value is None else encode(value)


def always(value: bytes) -> Callable[[], bytes]:
    return lambda: value


def looking_up(answers: Mapping[bytes, bytes]) -> Callable[[bytes], bytes]:
    """A function that fails for any argument but these."""

    def look_up(argument: bytes) -> bytes:
        if argument not in answers:
            raise ContractError(1)
        return answers[argument]

    return look_up


def install_admin(state: State, admin: Raw | None, key: str, now: int) -> dict[bytes, bytes]:
    """Gives the instance storage that names the admin. What the raw state leaves out is made up to fit the rest."""
    if admin is None:
        return {}
    address = admin["address"]
    if admin["isContract"]:
        state.replace(address, {}, instance=install_admin(state, admin.get("controller"), "Admin", now))
    elif account := admin["account"]:
        keys = [address, *map(xdr.account, range(-1000, -1000 + account["signerCount"]))][: account["signerCount"]]
        idle_days = account.get("idleDays", 0 if account["recentOps"] else 400)
        operations = [Operation(address, now - idle_days * 86400 - 3600)]
        operations += [Operation(_STRANGER, now - 3600)] * (account["recentOps"] - (idle_days < 30))
        state.accounts[address] = Account(
            {each["key"]: each["weight"] for each in account.get("signers", ())} or dict.fromkeys(keys, 1),
            account.get("mediumThreshold", account["highThreshold"]),
            account["highThreshold"],
            operations,
            history_from=now - 365 * 86400,  # as the public Horizon does
        )
    return {xdr.symbol(key): xdr.address(address)}
