"""What is kept about a DAO. Amounts are in a token's smallest unit, and times are ledger close times.

An `asset` is a token's contract id. Where indexing began after `init`, the base token may be unknown: it is then "".
"""

from datetime import date, datetime
from typing import Literal, TypeAlias

from ledgerfold.readmodel import Address, Number, Row, table

Curve: TypeAlias = Literal["linear", "square_root"]
RepaymentField: TypeAlias = Literal["paid", "owed"]
Channel: TypeAlias = Literal["members", "loan_proposals", "loans", "treasury_proposals", "interest", "documents"]
Subject: TypeAlias = Literal["loan_proposal", "loan", "treasury_proposal"]
Tone: TypeAlias = Literal["success", "info", "warning", "error"]
ProposalStatus: TypeAlias = Literal[
    "pending", "approved_pending_disbursement", "approved", "executed", "rejected", "expired", "cancelled"
]

ONLY = 0  # the key of a table that has one row


@table("dao_state", key="id")
class State(Row):
    """What the events have shown about this build of the contract, and the running counts."""

    id: Number
    saw_init: bool = False  # if not, weights and yield may lack what came before
    base_token: str = ""
    is_g4: bool = False
    curve: Curve = "linear"
    repayment_field: RepaymentField | None = None
    default_penalty_bps: Number | None = None
    editing_period: int | None = None
    total_members: Number = 0  # if history is not whole, the least that it can be
    joined_members: Number = 0  # those whose joining was seen
    active_members: Number = 0
    unseen_members: Number = 0  # of the active ones, those known only from a published count
    total_staked: int = 0
    total_contribution: int = 0
    loan_proposals: Number = 0  # the highest id seen plus one, which is the count when history is whole
    treasury_proposals: Number = 0
    loans: Number = 0
    next_loan_id: Number = 0  # the highest id seen plus one
    active_loans: Number = 0
    defaulted_loans: Number = 0
    notifications: Number = 0
    interest_distributions: Number = 0
    documents: Number = 0

    def saw_loan_proposal(self, number: int) -> None:
        self.loan_proposals = max(self.loan_proposals, number + 1)

    def saw_treasury_proposal(self, number: int) -> None:
        self.treasury_proposals = max(self.treasury_proposals, number + 1)


@table("lead_ins", key="id")
class LeadIn(Row):
    """The last event that can tell the next one of its transaction something: interest, or an asset."""

    id: Number
    transaction: int
    symbol: str
    number: int
    asset: str | None = None


@table("members", key="address", indexes=["active_since"])
class Member(Row):
    address: Address
    joined_ledger: Number | None = None  # None if they joined before indexing began
    active_since: Number | None = None  # `joined_ledger` until they leave, so that its index lists the active alone
    contribution: int = 0
    exited: bool = False
    exit_share: int | None = None
    exited_ledger: Number | None = None
    pending_claimed: int = 0  # despite its name, all the base-token yield that they have claimed
    stake: int = 0
    has_active_loan: bool = False
    name: str | None = None
    defaults_count: Number = 0
    delegate: Address | None = None
    own_weight: int | None = None  # None unless their last change of stake published a weight
    updated_at: datetime | None = None


@table("names", key="address")
class Name(Row):
    """Apart from members, because early builds let anyone register one."""

    address: Address
    name: str


@table("delegated_weights", key="address")
class DelegatedWeight(Row):
    """The sum of the own weights of the active members who delegate to an address."""

    address: Address
    weight: int = 0


@table("yield_pools", key="number")
class YieldPool(Row):
    """An active member's pending yield is `per_member` less their snapshot, so interest is one write."""

    number: Number  # from 0, so that a handler can walk them all
    asset: str
    per_member: int = 0
    carry: int = 0


@table("yield_snapshots", key=("address", "asset"))
class YieldSnapshot(Row):
    """An absent one is 0."""

    address: Address
    asset: str
    per_member: int


class Proposal(Row, kw_only=True):
    id: Number
    amount: int
    asset: str
    status: ProposalStatus = "pending"
    votes_for: int = 0
    votes_against: int = 0
    voter_count: Number = 0
    created_ledger: Number
    editable_until: int | None  # Unix seconds; None if no policy was known at the time
    maybe_cancelled: bool = False  # either it or the other kind's proposal of this id was cancelled
    updated_at: datetime
    timeline: str = ""  # the ids of its latest events, each followed by a space

    def become(self, status: ProposalStatus, at: datetime) -> None:
        self.status, self.updated_at = status, at


@table("loan_proposals", key="id", indexes=["status"])
class LoanProposal(Proposal, kw_only=True):
    borrower: Address
    total_repayment: int


@table("treasury_proposals", key="id", indexes=["status"])
class TreasuryProposal(Proposal, kw_only=True):
    destination: Address
    private: bool
    executed_ledger: Number | None = None


@table("loans", key="id", indexes=["borrower", "status"])
class Loan(Row):
    id: Number
    proposal_id: Number
    borrower: Address
    asset: str
    amount: int
    outstanding: int
    total_repayment: int
    # From g3 a loan is priced again at payout, so its total is provisional until a payment or an extension shows it.
    total_is: Literal["exact", "provisional", "inexact"]
    approved_ledger: Number
    updated_at: datetime
    status: Literal["active", "repaid", "defaulted"] = "active"
    due_time: datetime | None = None
    due_time_published: bool = False  # if not, it comes from a setting
    late_penalty: int = 0
    extension_fee: int | None = None
    repaid_ledger: Number | None = None
    defaulted_ledger: Number | None = None
    timeline: str = ""  # the ids of its latest events, as a proposal keeps them


@table("dao_totals", key="asset")
class Totals(Row):
    asset: str
    interest_collected: int = 0
    principal_lent: int = 0
    principal_repaid: int = 0
    value_defaulted: int = 0
    inexact_defaults: Number = 0  # the loans in `value_defaulted` whose total was still provisional


@table("daily_loan_stats", key=("asset", "day"))
class DailyLoanStats(Row):
    asset: str
    day: date
    principal_lent: int = 0
    principal_repaid: int = 0
    value_defaulted: int = 0
    loans_originated: Number = 0
    defaults_count: Number = 0


@table("interest_distributions", key="event_id")
class InterestDistribution(Row):
    event_id: str
    id: Number
    ledger: Number
    amount: int
    active_members: Number
    asset: str
    tx_hash: str
    created_at: datetime


@table("documents", key="event_id", indexes=["kind", "proposal_id", "caller"])
class Document(Row):
    event_id: str
    id: Number
    kind: Literal["loan", "treasury"]
    proposal_id: Number
    caller: Address
    ledger: Number
    tx_hash: str
    attached_at: datetime


@table("notifications", key="id", indexes=["address"])
class Notification(Row):
    """Whether it has been read is user state, and is kept elsewhere."""

    id: Number
    address: Address
    type: Tone
    title: str
    message: str
    ledger: Number
    tx_hash: str
    event_id: str
    created_at: datetime


@table("timeline_parts", key=("subject", "id", "last_event_id"))
class TimelinePart(Row):
    """What its subject's own row does not hold. Loans and their proposals are apart, because g1 numbers them so."""

    subject: Subject
    id: Number
    last_event_id: str
    timeline: str


@table("admin_log", key="event_id", indexes=["symbol"])
class AdminLogEntry(Row):
    event_id: str
    symbol: str


@table("admins", key="address")
class Admin(Row):
    address: Address


@table("changes", key="channel")
class Change(Row):
    """The last event that changed what a channel of the change stream stands for."""

    channel: Channel
    symbol: str
    ledger: Number
    event_id: str
    proposal_id: Number | None = None  # the one that the event was about


@table("undecodable_events", key="event_id")
class UndecodableEvent(Row):
    """Of those with an unknown symbol or none. The rest are quarantined."""

    event_id: str
