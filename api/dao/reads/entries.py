"""A logged event as ourdao-backend shows it: plain, or as an entry with named fields."""

from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from ledgerfold.api.dao.forms import known_hash
from ledgerfold.api.wire import Time, timestamp
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.values import DecodeError, to_javascript, unescape

_STAKE, _VOTE = ("member", "amount", "new_stake"), ("voter", "support", "weight")

# The names of the data's items, for the events that make up a member's activity and for those of timelines alone.
ACTIVITY = {
    "joined": ("member", "fee"),
    "exited": ("member", "share"),
    "claimed": ("member", "pending"),
    "staked": _STAKE,
    "unstaked": _STAKE,
    "name_reg": ("name", "owner"),
    "loan_req": ("id", "borrower", "amount", "total_repayment"),
    "loan_edit": ("proposal_id", "borrower", "new_amount", "total_repayment"),
    "loan_vote": ("proposal_id", *_VOTE),
    "loan_exp": ("proposal_id", "borrower"),
    "loan_appr": ("id", "borrower", "amount", "due_time"),
    "loan_rpy": ("loan_id", "borrower", "outstanding"),
    "loan_dflt": ("loan_id", "borrower", "penalty"),
    "tre_vote": ("id", *_VOTE),
    "committed": ("proposal_id", "voter"),
    "revealed": ("proposal_id", *_VOTE),
}
_NAMES = ACTIVITY | {
    "loan_wait": ("id", "amount"),
    "loan_rej": ("id", "for_votes", "against_votes"),
    "tre_prop": ("id", "amount", "destination", "private"),
    "tre_wait": ("id", "amount"),
    "tre_rej": ("id", "for_votes", "against_votes"),
    "tre_exec": ("id", "amount", "destination"),
}


class DaoEvent(Struct, omit_defaults=True):
    """`imported` and `rolled_back` are present only when true."""

    id: str
    ledger: int
    closed_at: Time
    contract_id: str
    symbol: str
    topics: list[Any]
    data: list[Any]
    tx_hash: str | None
    decode_error: str | None
    created_at: Time
    imported: bool = False
    rolled_back: bool = False


class Entry(DaoEvent, kw_only=True):
    timestamp: Time
    fields: dict[str, Any]


class FrontendEntry(Entry, kw_only=True):
    """`data` is the same object as `fields`."""

    data: dict[str, Any]  # type: ignore[assignment]


def event_of(raw: RawEvent) -> DaoEvent:
    errors: list[str] = []

    def decoded(xdr: bytes, part: str) -> Any:
        try:
            return to_javascript(xdr)
        except DecodeError as error:
            errors.append(f"{part}: {error}")
            return None

    topics = [decoded(topic, f"topic {number}") for number, topic in enumerate(raw.topics)]
    data, closed_at = decoded(raw.value, "data"), timestamp(raw.closed_at)
    return DaoEvent(
        id=raw.id,
        ledger=raw.ledger,
        closed_at=closed_at,
        contract_id=raw.contract,
        symbol=unescape(raw.symbol or ""),
        topics=topics,
        data=data if isinstance(data, list) else [data],
        tx_hash=known_hash(raw.tx_hash),
        decode_error="; ".join(errors) or None,
        created_at=closed_at,
        imported=raw.type == "imported",
        rolled_back=raw.rolled_back,
    )


def items_of(event: DaoEvent) -> list[Any]:
    """The data tuple. The `claimed` of g4 has it in its topics instead."""
    return event.topics[1:] if event.symbol == "claimed" and event.topics[1:] else event.data


def entry_of(raw: RawEvent) -> Entry:
    event = event_of(raw)
    items = iter(items_of(event))
    fields = {name: next(items, None) for name in _NAMES.get(event.symbol, ())}
    return Entry(*astuple(event), timestamp=event.closed_at, fields=fields)
