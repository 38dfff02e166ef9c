"""What the contract publishes. A field with a default came with a later generation. Times are Unix seconds."""

from msgspec import Struct

from ledgerfold.readmodel import I128, U32, U64, Address, Data, Event, Topic, event

_VEC = Data.VEC


@event("joined", data=_VEC)
class Joined(Event):
    member: Address
    fee: I128


@event("exited", data=_VEC)
class Exited(Event):
    member: Address
    share: I128
    yield_paid: I128 | None = None


@event("staked", "unstaked", data=_VEC)
class StakeChanged(Event):
    member: Address
    amount: I128
    new_stake: I128
    voting_weight: I128 | None = None


@event("delegate", data=_VEC)
class Delegated(Event):
    delegator: Address
    delegatee: Address


@event("name_reg", data=_VEC)
class NameRegistered(Event):
    name: str
    owner: Address


@event("name_rel", data=_VEC)
class NameReleased(Event):
    name: str
    owner: Address


@event("interest", data=_VEC)
class InterestCollected(Event):
    amount: I128
    active_members: I128
    asset: Address | None = None


@event("claimed", data=_VEC)
class Claimed(Event):
    member: Address
    amount: I128


@event("claimed")
class ClaimedInTopics(Event):
    """The form of g4, whose data only repeats its topics."""

    member: Topic[Address]
    amount: Topic[I128]


@event("clm_ast", data=_VEC)
class AssetClaimed(Event):
    member: Address
    asset: Address
    amount: I128


@event("exit_a", data=_VEC)
class AssetPaidAtExit(Event):
    member: Address
    asset: Address
    amount: I128


@event("loan_asst", "tre_asset", data=_VEC)
class AssetNamed(Event):
    """Comes just before a proposal that is not in the base token."""

    id: U32
    asset: Address


@event("loan_req", data=_VEC)
class LoanRequested(Event):
    id: U32
    borrower: Address
    amount: I128
    total_repayment: I128
    asset: Address | None = None


@event("loan_edit", data=_VEC)
class LoanEdited(Event):
    id: U32
    borrower: Address
    amount: I128
    total_repayment: I128


class Voted(Event):
    id: U32
    voter: Address
    support: bool


@event("loan_vote", data=_VEC)
class VotedOnLoan(Voted):
    pass


@event("tre_vote", data=_VEC)
class VotedOnWithdrawal(Voted):
    pass


@event("loan_wait", "tre_wait", data=_VEC)
class WaitingForFunds(Event):
    id: U32
    amount: I128


@event("loan_rej", "tre_rej", data=_VEC)
class Rejected(Event):
    id: U32
    for_votes: I128
    against_votes: I128


@event("loan_exp", data=_VEC)
class LoanProposalExpired(Event):
    id: U32
    borrower: Address


@event("prop_canc", data=_VEC)
class Cancelled(Event):
    """Of a loan proposal or a treasury proposal: it does not say which."""

    id: U32
    time: U64


@event("tre_prop", data=_VEC)
class WithdrawalProposed(Event):
    id: U32
    amount: I128
    destination: Address
    private: bool


@event("committed", data=_VEC)
class BallotCommitted(Event):
    id: U32
    voter: Address


@event("revealed", data=_VEC)
class BallotRevealed(Event):
    id: U32
    voter: Address
    support: bool


@event("tre_exec", data=_VEC)
class WithdrawalExecuted(Event):
    id: U32
    amount: I128
    destination: Address


@event("tre_exp", data=_VEC)
class WithdrawalExpired(Event):
    id: U32
    proposer: Address


@event("doc_attn", data=_VEC)
class DocumentAttached(Event):
    kind: list[str]  # an enum: ["Loan"] or ["Treasury"]
    id: U32
    caller: Address


@event("loan_appr", data=_VEC)
class LoanApproved(Event):
    id: U32
    borrower: Address
    amount: I128
    due_time: U64 | None = None
    asset: Address | None = None


@event("loan_rpy", data=_VEC)
class LoanRepaid(Event):
    id: U32
    borrower: Address
    paid_or_owed: I128  # the sum paid up to g2, and what is still owed from g3
    asset: Address | None = None


@event("loan_dflt", data=_VEC)
class LoanDefaulted(Event):
    id: U32
    borrower: Address
    penalty: I128


@event("ext_req", data=_VEC)
class ExtensionRequested(Event):
    id: U32
    borrower: Address
    extra_seconds: U64
    fee: I128


@event("ext_appr", data=_VEC)
class ExtensionApproved(Event):
    id: U32
    due_time: U64
    total_repayment: I128


@event("ext_rej", data=_VEC)
class ExtensionRejected(Event):
    id: U32
    for_votes: I128
    against_votes: I128


@event("init", data=_VEC)
class Initialized(Event):
    admins: list[Address]
    threshold_bps: U32
    membership_fee: I128
    base_token: Address


@event("admin_add")
class AdminAdded(Event):
    admin: Address


@event("admin_rem")
class AdminRemoved(Event):
    admin: Address


class Policy(Struct):
    """The parts of it that the fold needs."""

    default_penalty_bps: U32 | None = None
    editing_period: U64 | None = None


@event("policy", data=Data.SINGLE | _VEC)
class PolicyChanged(Event):
    """Void before g4."""

    old: Policy | None = None
    new: Policy | None = None


@event("threshold", "paused", "unpaused", "pol_prop", "pol_canc", "pset", "prev", "tok_prop", "tok_add", "tok_rem")
class Administered(Event):
    """Belongs in the admin log, and changes nothing else."""


@event()
class Unknown(Event):
    """Logged and served, but not folded."""
