"""A contract's recent events, with the kind of each value in them."""

from contextlib import suppress
from typing import NamedTuple

from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.pager import Pager
from ledgerfold.indexer.stellar.pages import Page
from ledgerfold.indexer.stellar.position import Position, end_of
from ledgerfold.indexer.stellar.rpc import OutOfRange, Rpc, TooMuch
from ledgerfold.indexer.stellar.values import DecodeError, Kind, count_at, read_python, symbol_of, to_python, word_at
from ledgerfold.scripts.scaffold.shapes import can_name_an_event, is_symbol

MOST_EVENTS = 2000
MOST_LEDGERS = 120_960  # what a node keeps by default
_STRIDE = 9_999  # the ledgers that one call scans
_ATTEMPTS = 6


class Value(NamedTuple):
    kind: str
    text: str | None = None  # of a Symbol or a String
    items: tuple["Value", ...] = ()  # of a vec; of a map, keys and values in turn

    @property
    def pairs(self) -> list[tuple["Value", "Value"]]:
        return list(zip(self.items[::2], self.items[1::2], strict=True))

    @property
    def is_struct(self) -> bool:
        return self.kind == "MAP" and all(is_symbol(key.text or "") for key, _ in self.pairs)


class Sample(NamedTuple):
    raw: RawEvent
    topics: tuple[Value, ...]
    data: Value

    def text(self, topic: int) -> str | None:
        """That topic, if it can name an event."""
        text = symbol_of(self.raw.topics[topic]) if topic < len(self.topics) else None
        return text if text and can_name_an_event(text) else None


def samples_of(events: list[RawEvent]) -> list[Sample]:
    """Leaves out what the contract did not emit, and what is not a value at all."""
    samples = []
    for event in events:
        if event.type == "contract" and not event.rolled_back:
            with suppress(DecodeError):
                samples.append(Sample(event, tuple(map(_value, event.topics)), _value(event.value)))
    return samples


def _value(xdr: bytes) -> Value:
    to_python(xdr)  # refuses what is malformed or too deep
    return _read(xdr, 0)[0]


def _read(xdr: bytes, at: int) -> tuple[Value, int]:
    kind = Kind(word_at(xdr, at)[0])
    if kind not in (Kind.VEC, Kind.MAP):
        value, at = read_python(xdr, at)
        return Value(kind.name, value if kind in (Kind.SYMBOL, Kind.STRING) else None), at
    count, at = count_at(xdr, at + 4)
    items = []
    for _ in range((count or 0) * (2 if kind == Kind.MAP else 1)):
        item, at = _read(xdr, at)
        items.append(item)
    return Value(kind.name, items=tuple(items)), at


async def recent_events(rpc: Rpc, contract: str) -> list[RawEvent]:
    """A node reads only forward, so this takes a stride of ledgers at a time, the latest first."""
    health, pager = await rpc.health(), Pager(rpc, MOST_EVENTS)
    oldest, last = max(health.oldest_ledger, health.latest_ledger - MOST_LEDGERS + 1), health.latest_ledger
    events: list[RawEvent] = []
    while last >= oldest and len(events) < MOST_EVENTS:
        before = max(oldest - 1, last - _STRIDE)
        after = end_of(before)
        while after < end_of(last) and len(events) < MOST_EVENTS:
            page = await _page(pager, contract, after)
            events += [event for event in page.events if event.ledger <= last]
            after = end_of(last) if page.at_tip or page.through <= after else page.through
        last = before
    return events[:MOST_EVENTS]


async def _page(pager: Pager, contract: str, after: Position) -> Page:
    for _ in range(_ATTEMPTS - 1):
        try:
            return await pager.page([contract], after)
        except TooMuch:
            continue  # the pager asks for less
        except OutOfRange as refusal:  # the node's floor rises while it is read
            after = max(after, end_of(refusal.oldest - 1))
    return await pager.page([contract], after)
