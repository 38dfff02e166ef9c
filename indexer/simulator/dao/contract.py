"""One deployment of the contract: its storage, its clock, and how a call publishes events."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import lru_cache, wraps
from math import isqrt
from typing import Concatenate, ParamSpec, TypeVar

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.chain import Chain
from ledgerfold.indexer.simulator.dao.storage import Loan, LoanProposal, Member, Policy, TreasuryProposal
from ledgerfold.schema.errors import LedgerfoldError

MAX_OWN_WEIGHT = 6

_symbol = lru_cache(xdr.symbol)


class Refused(LedgerfoldError):
    """A call broke a rule of the contract, and so changed nothing."""


def require(rule: object, otherwise: str) -> None:
    if not rule:
        raise Refused(f"The contract refuses the call: {otherwise}.")


class Contract:
    """Making one publishes `init`."""

    def __init__(
        self, chain: Chain, address: str, generation: int, *, admin: str, token: str, threshold: int, policy: Policy
    ) -> None:
        if generation not in (1, 2, 3, 4):
            raise LedgerfoldError(f"The contract's generations are 1 to 4, not {generation}.")
        self.chain, self.address, self.generation = chain, address, generation
        self.closes_at: int | None = None  # for a caller that will close the open ledger at a time of its own
        self.call_has_emitted = False

        self.admins, self.threshold, self.policy, self.paused = [admin], threshold, policy, False
        self.pauser: str | None = None
        self.proposed_policy: tuple[Policy, int] | None = None
        self.token, self.assets = token, [token]
        self.proposed_tokens: list[tuple[str, int]] = []
        self.treasury: Counter[str] = Counter()

        self.membership_fee = policy.membership_contribution
        self.members: dict[str, Member] = {}
        self.active_members = self.total_contribution = 0
        self.stakes: Counter[str] = Counter()
        self.names: dict[str, str] = {}
        self.delegates: dict[str, str] = {}
        self.delegators: defaultdict[str, set[str]] = defaultdict(set)
        self.yield_accumulators: Counter[str] = Counter()
        self.yield_remainders: Counter[str] = Counter()

        self.loan_proposals: list[LoanProposal] = []
        self.treasury_proposals: list[TreasuryProposal] = []
        self.loans: dict[int, Loan] = {}

        # The real contract keeps none of these.
        self.published: Counter[str] = Counter()
        self.claimed: Counter[str] = Counter()
        self.defaults: Counter[str] = Counter()
        self.distributions: list[tuple[str, int]] = []
        self.documents: list[tuple[str, int, str]] = []

        fee = xdr.i128(self.membership_fee)
        self.emit("init", xdr.vec(xdr.address(admin)), xdr.u32(threshold), fee, xdr.address(token))

    @property
    def ledger(self) -> int:
        return self.chain.latest + 1

    @property
    def now(self) -> int:
        return self.closes_at or self.chain.headers.close_time(self.ledger)

    def emit(self, symbol: str, *fields: bytes, g4: tuple[bytes, ...] = ()) -> None:
        """Publishes a vec, to which g4 adds some fields."""
        self.publish(symbol, xdr.vec(*fields, *(g4 if self.generation == 4 else ())))

    def publish(self, symbol: str, value: bytes, *topics: bytes) -> None:
        self.chain.emit(self.address, (_symbol(symbol), *topics), value, same_operation=self.call_has_emitted)
        self.call_has_emitted = True
        self.published[symbol] += 1

    def is_active(self, address: str) -> bool:
        return address in self.members and self.members[address].active

    def active_member(self, address: str) -> Member:
        require(self.is_active(address), "only an active member may do this")
        return self.members[address]

    def pending_yield(self, address: str, asset: str) -> int:
        member = self.members[address]
        return self.yield_accumulators[asset] - member.yield_snapshots.get(asset, 0) if member.active else 0

    def own_weight(self, address: str) -> int:
        hundreds = self.stakes[address] // 100
        return min(1 + (isqrt(hundreds) if self.generation == 4 else hundreds), MAX_OWN_WEIGHT)

    def voting_weight(self, address: str) -> int:
        if address in self.delegates:
            return 0
        return sum(self.own_weight(each) for each in (address, *self.delegators[address]) if self.is_active(each))


P = ParamSpec("P")
R = TypeVar("R")


def call(
    since: int = 1, *, pausable: bool = True
) -> Callable[[Callable[Concatenate[Contract, P], R]], Callable[Concatenate[Contract, P], R]]:
    """Marks an entry point, which is a transaction of its own. It must check every rule before it changes anything."""

    def declare(function: Callable[Concatenate[Contract, P], R]) -> Callable[Concatenate[Contract, P], R]:
        @wraps(function)
        def invoke(dao: Contract, /, *arguments: P.args, **named: P.kwargs) -> R:
            require(dao.generation >= since, "this generation has no such function")
            require(not (pausable and dao.paused), "it is paused")
            dao.call_has_emitted = False
            return function(dao, *arguments, **named)

        return invoke

    return declare
