"""A logged event as JSON."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from ledgerfold.indexer.memo import Memo
from ledgerfold.indexer.stellar.events import RawEvent, to_base64
from ledgerfold.indexer.stellar.values import DecodeError, to_json


class Event(Struct, rename="camel", omit_defaults=True, gc=False):
    """`system`, `rolledBack` and `imported` are present only when true. An imported event has no XDR."""

    id: str
    ledger: int
    closed_at: datetime
    contract_id: str | None
    tx_hash: str
    symbol: str | None
    topics: list[Any]
    data: Any
    topics_xdr: list[str] | None
    value_xdr: str | None
    decode_error: str | None
    system: bool = False
    rolled_back: bool = False
    imported: bool = False


def _part(xdr: bytes) -> tuple[Any, str, str | None]:
    """Its JSON form, its base64, and why it has no JSON form."""
    try:
        return to_json(xdr), to_base64(xdr), None
    except DecodeError as error:
        return None, to_base64(xdr), str(error)


_topics = Memo(_part)


def item_of(event: RawEvent) -> Event:
    topics: list[Any] = []
    topics_xdr, errors = [], []
    for topic in event.topics:
        decoded, text, error = _topics[topic]
        if error:
            errors.append(f"topic {len(topics)}: {error}")
        topics.append(decoded)
        topics_xdr.append(text)
    data, value_xdr, error = _part(event.value)
    if error:
        errors.append(f"data: {error}")
    # The log's XDR of an imported event is of our own making, and must not pass for the chain's.
    if (imported := event.type == "imported") and errors:
        errors = ["the indexer that it was imported from could not decode it"]
    return Event(
        event.id,
        event.ledger,
        event.closed_at,
        event.contract or None,
        event.tx_hash,
        event.symbol,
        topics,
        data,
        None if imported else topics_xdr,
        None if imported else value_xdr,
        "; ".join(errors) or None,
        event.type == "system",
        event.rolled_back,
        imported,
    )
