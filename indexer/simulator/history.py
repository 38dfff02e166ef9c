"""A seeded history of token transfers, for benchmarks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from random import Random
from typing import NamedTuple

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.chain import Chain
from ledgerfold.indexer.stellar.position import LAST_LEDGER
from ledgerfold.schema.errors import LedgerfoldError


class Expected(NamedTuple):
    transfers: int
    total: int
    nets: dict[str, int]
    """Received less sent, for each account that took part."""


@dataclass(frozen=True)
class TokenHistory:
    """SEP-41 transfers of one token, one a transaction. It is only a recipe, so it is cheap to send to a process."""

    transfers: int
    accounts: int = 10_000
    per_ledger: int = 500
    seed: int = 0
    first_ledger: int = 1000
    contract: str = field(default_factory=lambda: xdr.contract(0))

    def __post_init__(self) -> None:
        if self.transfers < 0 or self.accounts < 2 or self.per_ledger < 1:
            raise LedgerfoldError(f"{self} needs 0 or more transfers, 2 or more accounts and 1 or more a ledger.")

    @property
    def last_ledger(self) -> int:
        return self.first_ledger + len(range(0, self.transfers, self.per_ledger))

    def chain(self) -> Chain:
        chain = Chain(self.first_ledger, retention=LAST_LEDGER, seed=self.seed)
        name = xdr.symbol("transfer")
        addresses = [xdr.account_address(number) for number in range(self.accounts)]
        draws = self._draws()
        while chain.latest < self.last_ledger:
            for sender, recipient, amount in islice(draws, self.per_ledger):
                chain.emit(self.contract, (name, addresses[sender], addresses[recipient]), xdr.i128(amount))
            chain.close()
        return chain

    def expected(self) -> Expected:
        """What an indexer must arrive at, summed from the draws with no XDR or JSON involved."""
        total = 0
        nets: dict[int, int] = {}
        for sender, recipient, amount in self._draws():
            total += amount
            nets[sender] = nets.get(sender, 0) - amount
            nets[recipient] = nets.get(recipient, 0) + amount
        return Expected(self.transfers, total, {xdr.account(number): net for number, net in nets.items()})

    def _draws(self) -> Iterator[tuple[int, int, int]]:
        bits, accounts = Random(self.seed).getrandbits, self.accounts
        # `randrange` is several times slower, and the bias of a remainder from this many bits is negligible.
        for _ in range(self.transfers):
            sender = bits(60) % accounts
            recipient = (sender + 1 + bits(60) % (accounts - 1)) % accounts
            yield sender, recipient, 1 + bits(90) % (10**18 - 1)
