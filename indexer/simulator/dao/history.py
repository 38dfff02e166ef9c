"""A seeded history of a large DAO, for benchmarks."""

from dataclasses import dataclass, field

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.chain import Chain
from ledgerfold.indexer.simulator.dao.activity import DaoActivity
from ledgerfold.indexer.simulator.dao.contract import Contract
from ledgerfold.indexer.simulator.dao.storage import Policy
from ledgerfold.indexer.stellar.position import LAST_LEDGER
from ledgerfold.schema.errors import LedgerfoldError

# Votes, loans, stakes and interest, with enough of the rest to put rows in every table.
MOVES = {
    "vote_on_loans": 60, "stake": 20, "request_loan": 8, "repay": 25, "claim": 3, "expire": 3, "mark_defaulted": 10,
    "propose_withdrawal": 0.1, "vote_on_withdrawal": 2, "disburse": 0.5, "attach_document": 0.5,
    "join": 0.5, "leave": 0.02, "change_rules": 0.1,
}  # fmt: skip


@dataclass(frozen=True)
class DaoHistory:
    """It is only a recipe, so it is cheap to send to a process. The last call may overshoot `events` by a few."""

    events: int = 250_000
    members: int = 2_000
    generation: int = 4
    per_ledger: int = 500
    seed: int = 0
    first_ledger: int = 1000
    contract: str = field(default_factory=lambda: xdr.contract(0))

    def __post_init__(self) -> None:
        if not 1 <= self.members <= self.events or self.per_ledger < 1:
            raise LedgerfoldError(f"{self} needs 1 or more members, an event for each, and 1 or more a ledger.")

    @property
    def last_ledger(self) -> int:
        return self.first_ledger + len(range(0, self.events, self.per_ledger))

    def chain(self) -> Chain:
        return self.played().chain

    def played(self) -> Contract:
        """The contract after the whole history. Its storage is what an indexer must arrive at."""
        chain = Chain(self.first_ledger, retention=LAST_LEDGER, seed=self.seed)
        policy = Policy(editing_period=0, voting_period=10)
        activity = DaoActivity(
            chain, self.contract, self.generation, self.members, seed=self.seed, policy=policy, moves=MOVES
        )
        for before in range(0, self.events, self.per_ledger):
            while activity.dao.published.total() < min(before + self.per_ledger, self.events):
                activity.move()
            chain.close()
        return activity.dao
