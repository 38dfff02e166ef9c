"""Why ourdao-backend has another value. A cause is named only where the two rows bear it out."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, TypeAlias

from msgspec import Struct

Values: TypeAlias = dict[str, Any]

DOUBLED = "ourdao-backend counts a private ballot twice, as revealed and as cast."
UNWEIGHTED = "ourdao-backend counts each vote as 1, and the contract weighs it by stake and delegation."
EXPIRY = "ourdao-backend stores an expired proposal as rejected."
UNSEEN_END = "ourdao-backend does not know the events that cancel a proposal or let a withdrawal expire."
LOAN_IDS = "This contract numbers its loans apart from their proposals, and ourdao-backend takes the two for one."
SUM_PAID = "This contract publishes the sum paid, which ourdao-backend reads as the balance."
REPRICED = "The contract priced the loan again at payout, and ourdao-backend keeps the quote."
TERMS_CHANGED = "ourdao-backend misses extensions and late penalties."
NO_DUE_TIME = "ourdao-backend has no due time for this loan."
EARLY_NAME = "ourdao-backend loses a name that was registered before its owner joined."
RELEASED_NAME = "ourdao-backend does not know the event that releases a name."
CLAIMS = "ourdao-backend cannot read this contract's claims."
ASSETS = "ourdao-backend adds different tokens into one total. Ours is the base token's."
DEFAULTS = "It sums what defaulted loans owed, and some of those differ above."
LATER = "The row has changed since the source's last event."


class Traits(Struct):
    """Of the deployment: those that decide which causes are possible."""

    is_g4: bool
    publishes_sum_paid: bool
    numbers_loans_apart: bool
    has_other_assets: bool
    has_released_names: bool
    ahead_since: datetime | None  # the source's last event, if we have logged a later one
    defaults_differ: bool = False


def causes(table: str, column: str, theirs: Values, ours: Values, traits: Traits) -> list[str]:
    if _is_later(ours, traits):
        return [LATER]
    match table:
        case "members":
            return list(_of_member(column, theirs, ours, traits))
        case "loan_proposals" | "treasury_proposals":
            return list(_of_proposal(column, theirs, ours, traits))
        case "loans":
            return list(_of_loan(column, theirs, ours, traits))
        case "dao_totals" | "daily_loan_stats":
            return list(_of_sum(column, theirs, ours, traits))
    return []


def causes_of_absence(table: str, theirs: Values | None, ours: Values | None, traits: Traits) -> list[str]:
    if ours and _is_later(ours, traits):
        return [LATER]
    if table == "daily_loan_stats" and theirs and traits.has_other_assets:
        return [ASSETS]
    if table == "daily_loan_stats" and ours and ours["principal_repaid"] and traits.publishes_sum_paid:
        return [SUM_PAID]
    return []


def _is_later(ours: Values, traits: Traits) -> bool:
    if traits.ahead_since is None:
        return False
    if changed := ours.get("updated_at") or ours.get("created_at") or ours.get("attached_at"):
        return datetime.fromisoformat(changed) > traits.ahead_since
    return "day" not in ours or bool(ours["day"] >= traits.ahead_since.date().isoformat())


def _of_member(column: str, theirs: Values, ours: Values, traits: Traits) -> Iterator[str]:
    match column:
        case "has_active_loan" if theirs[column] and traits.publishes_sum_paid:
            yield SUM_PAID
        case "name" if theirs[column] is None and not traits.is_g4:
            yield EARLY_NAME
        case "name" if ours[column] is None and traits.has_released_names:
            yield RELEASED_NAME
        case "pending_claimed" if traits.is_g4 and theirs[column] < ours[column]:
            yield CLAIMS


def _of_proposal(column: str, theirs: Values, ours: Values, traits: Traits) -> Iterator[str]:
    heads = theirs.get("votes_for", 0) + theirs.get("votes_against", 0)
    doubled = ours.get("private") and heads == 2 * ours["voter_count"]
    match column, theirs[column], ours[column]:
        case "voter_count", _, _ if doubled:
            yield DOUBLED
        case "votes_for" | "votes_against", their_votes, our_votes if doubled:
            yield from [DOUBLED] if their_votes == 2 * our_votes else [DOUBLED, UNWEIGHTED]
        case "votes_for" | "votes_against", _, _ if heads == ours["voter_count"]:
            yield UNWEIGHTED
        case "status", "rejected", "expired":
            yield EXPIRY
        case "status", "pending", "cancelled" | "expired":
            yield UNSEEN_END
        case ("status", "approved", _) | ("status", _, "approved") if traits.numbers_loans_apart:
            yield LOAN_IDS


def _of_loan(column: str, theirs: Values, ours: Values, traits: Traits) -> Iterator[str]:
    priced = column in ("total_repayment", "outstanding") and theirs.get("total_repayment") != ours["total_repayment"]
    if column == "due_time" and theirs[column] is None:
        yield NO_DUE_TIME
    elif column in ("status", "outstanding", "repaid_ledger") and ours["repaid_ledger"] and traits.publishes_sum_paid:
        yield SUM_PAID
    elif priced and ours["id"] != ours["proposal_id"]:
        yield LOAN_IDS
    elif (priced or column == "due_time") and (ours["late_penalty"] or ours["extension_fee"] is not None):
        yield TERMS_CHANGED
    elif priced and theirs.get("total_repayment") == ours["quote"]:
        yield REPRICED


def _of_sum(column: str, theirs: Values, ours: Values, traits: Traits) -> Iterator[str]:
    if column == "principal_repaid" and theirs[column] < ours[column] and traits.publishes_sum_paid:
        yield SUM_PAID
    if column == "value_defaulted" and traits.defaults_differ:
        yield DEFAULTS
    if theirs[column] > ours[column] and traits.has_other_assets:
        yield ASSETS
