"""A chain that a seed writes, and a plain model of what an indexer must make of it."""

from collections import Counter
from typing import NamedTuple

from ledgerfold.indexer.simulator import Chain, xdr

FIRST, LATE = xdr.contract(1), xdr.contract(2)  # the second is watched only part of the way through
ACCOUNTS = [xdr.account(number) for number in range(6)]
MOST_LAG = 6


class Emitted(NamedTuple):
    id: str
    ledger: int
    contract: str
    transfer: tuple[str, str, int] | None  # None for a poison event


class History:
    def __init__(self, rng):
        self._rng = rng
        self.chain = Chain(seed=rng.randrange(2**32))
        self.emitted = []
        self.highest = 0  # the highest ledger of any chain so far
        self.grow(MOST_LAG + 2)

    def grow(self, ledgers=1):
        """Each ledger has events of both contracts, and may be followed by empty ones."""
        for _ in range(ledgers):
            for contract in (FIRST, LATE, *self._rng.choices((FIRST, LATE), k=self._rng.randrange(3))):
                self._emit(contract)
            self.chain.close(self._rng.choice([1, 1, 1, 4]))
        self.highest = max(self.highest, self.chain.latest)

    def _emit(self, contract):
        (sender, recipient), amount = self._rng.sample(ACCOUNTS, 2), self._rng.choice([1, 7, 2**63, 2**127 - 1])
        poison = self._rng.choice([b"junk", xdr.string(b"\0\xff"), "not base64"]) if self._rng.random() < 0.1 else None
        topics = [xdr.symbol("transfer"), xdr.address(sender), xdr.address(recipient)]
        event = self.chain.emit(contract, topics, poison or xdr.i128(amount))
        transfer = None if poison else (sender, recipient, amount)
        self.emitted.append(Emitted(event, self.chain.latest + 1, contract, transfer))

    def reset(self):
        """Never to higher numbers, which would look just like a gap."""
        with self.chain.lock:
            self.chain.reset(first_ledger=self.chain.first_ledger - self._rng.choice([0, 30]))
            self.emitted = []
            self.grow(MOST_LAG + 2)

    def fork(self):
        """Just before a ledger with events: a fork that only takes away empty ledgers can leave no evidence."""
        ledger = self._rng.choice(self.emitted).ledger
        with self.chain.lock:
            self.chain.fork(after=ledger - 1)
            self.emitted = [each for each in self.emitted if each.ledger < ledger]
            self.grow(self._rng.randrange(1, 6))

    def finish(self):
        """Leaves the tip beyond any cursor, with every event old enough for a lagging node to have it."""
        self.grow()
        self.chain.close(self.highest - self.chain.latest + MOST_LAG + 1)

    def log(self):
        return [(event["id"], event["txHash"], event["value"]) for event in self.chain.events]

    def read_model(self, contract):
        """The ids of the movements, each account's net flow, and how many events are quarantined."""
        own, nets = [each for each in self.emitted if each.contract == contract], Counter()
        for sender, recipient, amount in filter(None, (each.transfer for each in own)):
            nets[sender] -= amount
            nets[recipient] += amount
        return [each.id for each in own if each.transfer], dict(nets), sum(not each.transfer for each in own)
