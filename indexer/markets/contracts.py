"""Contracts as one reading sees them: their stored entries, and the answers of their functions."""

import base64
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct

from ledgerfold.indexer.markets.errors import CallFailed, ContractError, DecodeError, NoSuchFunction
from ledgerfold.indexer.stellar import addresses
from ledgerfold.indexer.stellar.entries import Entry, instance_key, read_entries, storage_key
from ledgerfold.indexer.stellar.rpc import Rpc
from ledgerfold.indexer.stellar.values import to_python

if TYPE_CHECKING:
    from stellar_sdk.xdr import SCVal

T = TypeVar("T")
Address: TypeAlias = Annotated[str, Meta(pattern=r"\A[CG][A-Z2-7]{55}\Z")]
Asset: TypeAlias = tuple[str, str]  # ("Stellar", an address) or ("Other", a symbol)
Argument: TypeAlias = str | tuple["Argument", ...]  # an address or a symbol; or a vec, such as an enum's variant

_NOBODY = "GAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAWHF"


class Key(NamedTuple):
    """A contract's persistent entry, or its instance."""

    contract: str
    name: Argument | None = None

    def __str__(self) -> str:
        name = " ".join(map(str, self.name)) if isinstance(self.name, tuple) else self.name
        return f"{name or 'The instance'} of {self.contract}"


class _Returned(Struct):
    xdr: str


class _Simulation(Struct, rename="camel"):
    latest_ledger: int
    results: list[_Returned] | None = None
    error: str | None = None
    restore_preamble: object = None


def shaped(value: object, shape: type[T] | Any, origin: object) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise DecodeError(f"{origin} has an unexpected shape: {error}") from None


def fits(value: object, shape: Any) -> bool:
    try:
        msgspec.convert(value, shape)
    except msgspec.ValidationError:
        return False
    return True


async def fetch(rpc: Rpc, keys: list[Key]) -> dict[Key, Entry]:
    entries = await read_entries(rpc, map(_ledger_key, keys))
    return {key: entries[_ledger_key(key)] for key in keys}


class Contracts:
    """`fetched` holds entries that were read ahead. Only those that an adapter asks for count."""

    def __init__(self, rpc: Rpc, fetched: Mapping[Key, Entry]) -> None:
        self._rpc, self._fetched = rpc, dict(fetched)
        self.asked: dict[Key, None] = {}  # in order
        self.ledgers: set[int] = set()

    async def load(self, *keys: Key) -> None:
        """Reads together those that are not yet here."""
        self.asked |= dict.fromkeys(keys)
        self._fetched |= await fetch(self._rpc, [key for key in keys if key not in self._fetched])
        self.ledgers.update(self._fetched[key].read_at for key in keys)

    async def is_live(self, key: Key) -> bool:
        await self.load(key)
        return self._fetched[key].xdr is not None and not self._fetched[key].archived

    async def stored(self, key: Key) -> Any:
        """None if there is no such entry."""
        await self.load(key)
        if self._fetched[key].archived:
            raise ContractError(f"{key} is archived, so it is not current data.")
        return self._fetched[key].value()

    async def required(self, key: Key, shape: type[T]) -> T:
        if (value := await self.stored(key)) is None:
            raise ContractError(f"{key} is not on this network.")
        return shaped(value, shape, key)

    async def instance(self, contract: str) -> dict[str, Any]:
        """Its storage by name. A name is kept as a symbol, or as an enum's variant."""
        storage = (await self.required(Key(contract), dict)).get("storage") or {}
        named = {}
        for key, value in storage.items() if isinstance(storage, dict) else storage:
            match key:
                case str(name) | [str(name)]:
                    named[name] = value
        return named

    async def call(self, contract: str, function: str, *arguments: Argument, returns: type[T] | Any) -> T:
        name = f"{function}() of {contract}"
        reply = await self._rpc.call("simulateTransaction", transaction=_invocation(contract, function, arguments))
        simulation = self._rpc.parse(reply, _Simulation)
        self.ledgers.add(simulation.latest_ledger)
        if said := simulation.error:
            first_line = said.partition("\n")[0]
            message = f"{name} failed: {self._rpc.quote(first_line)}"
            if "HostError" not in said or "InternalError" in first_line:  # the node's trouble, such as a full queue
                raise self._rpc.failed(reply, message, "refused")
            raise (NoSuchFunction if _lacks(function, said) else CallFailed)(message)
        if simulation.restore_preamble:
            raise ContractError(f"{name} needs an archived entry, so its answer is not current data.")
        try:
            (returned,) = simulation.results or []
            value = to_python(base64.b64decode(returned.xdr, validate=True))
        except ValueError:
            raise self._rpc.failed(reply, f"The simulation of {name} gave no readable result", "garbled") from None
        return shaped(value, returns, f"The result of {name}")


def _lacks(function: str, error: str) -> bool:
    """The log says which function is missing, but a node is advised to keep no log in production."""
    is_named = "trying to invoke non-existent contract function" in error and function in error
    return "Error(WasmVm, MissingValue)" in error and (is_named or "DebugInfo not available" in error)


def _value(argument: Argument) -> "SCVal":
    from stellar_sdk import scval

    if isinstance(argument, tuple):
        return scval.to_vec([_value(each) for each in argument])
    return scval.to_address(argument) if addresses.is_address(argument) else scval.to_symbol(argument)


@lru_cache(maxsize=2**13)
def _ledger_key(key: Key) -> str:
    return instance_key(key.contract) if key.name is None else storage_key(key.contract, _value(key.name))


@lru_cache(maxsize=2**13)
def _invocation(contract: str, function: str, arguments: tuple[Argument, ...]) -> str:
    """An unsigned envelope, which is the same on every network."""
    from stellar_sdk import Account, Network, TransactionBuilder

    builder = TransactionBuilder(Account(_NOBODY, -1), Network.PUBLIC_NETWORK_PASSPHRASE).add_time_bounds(0, 0)
    builder.append_invoke_contract_function_op(contract, function, [_value(each) for each in arguments])
    return builder.build().to_xdr()
