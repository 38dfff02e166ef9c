"""What the contract stores, and beside it the ledgers and lifetime sums that a read model is checked against."""

from dataclasses import dataclass, field
from typing import Literal

BASIS = 10_000  # basis points in a whole


@dataclass(frozen=True)
class Policy:
    """Periods are in seconds, and so short that a loan lives its whole life in a few dozen ledgers."""

    membership_contribution: int = 1_000 * 10**7
    min_membership_duration: int = 0
    max_loan_duration: int = 60
    cooldown_period: int = 0
    default_grace_period: int = 30
    editing_period: int = 15
    voting_period: int = 90
    min_interest_rate: int = 500
    max_interest_rate: int = 2_000
    max_loan_to_treasury_ratio: int = 9_000
    default_penalty_bps: int = 1_000
    treasury_threshold: int = 5_100
    quorum_bps: int = 0  # 0 leaves it to the consensus threshold


@dataclass
class Member:
    contribution: int
    joined_at: int
    joined_ledger: int
    active: bool = True
    has_active_loan: bool = False
    last_loan_at: int = 0
    yield_snapshots: dict[str, int] = field(default_factory=dict)
    exit_share: int | None = None
    exited_ledger: int | None = None


@dataclass(kw_only=True, eq=False)
class Ballot:
    status: Literal[
        "pending", "approved_pending_disbursement", "approved", "executed", "rejected", "expired", "cancelled"
    ] = "pending"
    for_votes: int = 0
    against_votes: int = 0
    voters: set[str] = field(default_factory=set)


@dataclass(kw_only=True, eq=False)
class Proposal(Ballot):
    id: int
    proposer: str
    amount: int
    asset: str
    created_ledger: int
    editing_ends: int
    voting_ends: int


@dataclass(kw_only=True, eq=False)
class LoanProposal(Proposal):
    total_repayment: int
    duration: int


@dataclass(kw_only=True, eq=False)
class TreasuryProposal(Proposal):
    destination: str
    private: bool
    commitments: dict[str, bool] = field(default_factory=dict)
    executed_ledger: int | None = None


@dataclass(kw_only=True, eq=False)
class Extension(Ballot):
    extra_seconds: int
    fee: int


@dataclass(kw_only=True, eq=False)
class Loan:
    id: int
    proposal: LoanProposal
    principal: int  # late penalties are added to it
    total_repayment: int
    due_time: int
    approved_ledger: int
    amount_repaid: int = 0
    status: Literal["active", "repaid", "defaulted"] = "active"
    extension: Extension | None = None
    ended_ledger: int | None = None

    @property
    def outstanding(self) -> int:
        return self.total_repayment - self.amount_repaid
