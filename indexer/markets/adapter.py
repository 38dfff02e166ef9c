"""What a protocol's module is given, and what it gives back."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from msgspec import Struct

from ledgerfold.indexer.markets.accounts import unfunded
from ledgerfold.indexer.markets.contracts import Contracts, Key
from ledgerfold.indexer.markets.errors import NoSuchAccount
from ledgerfold.indexer.markets.states import Account, Admin, Price, RawState
from ledgerfold.indexer.stellar import addresses

_ADMIN_NAMES = ("Admin", "ADMIN", "admin")
_MOST_CONTROLLERS = 3  # a contract may name itself


@dataclass(frozen=True)
class Sources:
    contracts: Contracts
    account: Callable[[str], Awaitable[Account]]
    now: Callable[[], int]

    async def admin(self, address: str, depth: int = 0) -> Admin:
        if not addresses.is_contract(address):
            return Admin(address, False, await self.account(address))
        if depth == _MOST_CONTROLLERS or not await self.contracts.is_live(Key(address)):
            return Admin(address, True, None)
        return Admin(address, True, None, await self.admin_named_in(await self.contracts.instance(address), depth + 1))

    async def admin_named_in(self, instance: Mapping[str, object], depth: int = 0) -> Admin | None:
        for address in map(instance.get, _ADMIN_NAMES):
            if isinstance(address, str) and address[:1] in ("C", "G") and addresses.is_address(address):
                try:
                    return await self.admin(address, depth)
                except NoSuchAccount:  # a contract can name an account that was never made
                    return Admin(address, False, unfunded(address))
        return None


Adapter: TypeAlias = Callable[[Sources, str], Awaitable[RawState]]
"""Reads the market at a contract's address. Batching, pacing, evidence and the close time are the reader's work."""


class PriceData(Struct):
    """A price as oracles give it (SEP-40)."""

    price: int
    timestamp: int

    def raw(self) -> Price:
        return Price(str(self.price), self.timestamp)
