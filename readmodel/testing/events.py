"""The events of a test, and the places on a chain that they are given."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any, NamedTuple, TypeAlias

import msgspec
from msgspec.structs import replace

from ledgerfold.indexer.stellar.addresses import to_strkey
from ledgerfold.indexer.stellar.events import RawEvent, from_base64
from ledgerfold.indexer.stellar.position import ORIGIN, parts_of, position_at
from ledgerfold.indexer.stellar.values import Kind
from ledgerfold.readmodel.events import Event, Unrelated

_FIRST_CLOSE, _LEDGER_TIME = datetime(2025, 1, 1, tzinfo=UTC), timedelta(seconds=5)


def account(number: int) -> str:
    """A valid account address, which differs for each number."""
    return to_strkey(bytes(8) + _key(number))


def contract(number: int) -> str:
    """Likewise for a contract."""
    return to_strkey(b"\0\0\0\1" + _key(number))


def _key(number: int) -> bytes:
    return sha256(b"%d" % number).digest()


CONTRACT = contract(0)


class Xdr(NamedTuple):
    topics: tuple[bytes, ...]
    value: bytes


def raw(topics: list[str] | list[bytes], value: str | bytes) -> Xdr:
    """An event for the real decoder, from each `ScVal` in base64 or as bytes."""
    *parts, data = (from_base64(each) if isinstance(each, str) else bytes(each) for each in (*topics, value))
    return Xdr(tuple(parts), data)


class Placed(NamedTuple):
    event: Event | Xdr
    contract: str | None = None
    ledger: int | None = None
    time: datetime | None = None
    same_transaction: bool = False
    symbol: str | None = None


def at(
    event: Event | Xdr,
    *,
    contract: str | None = None,
    ledger: int | None = None,
    time: datetime | None = None,
    same_transaction: bool = False,
    symbol: str | None = None,
) -> Placed:
    """Says where an event happens. `symbol` chooses among those of a declaration that has several."""
    return Placed(event, contract, ledger, time, same_transaction, symbol)


# A mapping is an event of `getEvents`, an item of /api/v1/events or a line of an export.
Given: TypeAlias = Event | Xdr | Placed | RawEvent | Mapping[str, Any]

_AS_THE_RPC = {"closedAt": "ledgerClosedAt", "topicsXdr": "topic", "valueXdr": "value"}


class _Written(RawEvent):
    """The origin of an event that was written out, and so has nothing to decode."""

    declared: Event | None = None


def decode(event_type: type[Event], event: RawEvent) -> Event:
    if not (isinstance(event, _Written) and event_type.__prefixes__):  # with none, it takes only the origin
        decoded: Event = event_type.__decode__(event)
        return decoded
    if event.declared is None or type(event.declared) is not event_type:
        raise Unrelated
    return replace(event.declared, origin=event)


class Timeline:
    """Unless told otherwise, each event has a ledger of its own, which closes five seconds after the last."""

    def __init__(self, contract: str) -> None:
        self._contract = contract
        self._last = RawEvent(ORIGIN, 0, _FIRST_CLOSE - _LEDGER_TIME, "", b"")

    def add(self, given: Given) -> RawEvent:
        if isinstance(given, Mapping):
            fields = {_AS_THE_RPC.get(name, name): value for name, value in given.items() if value is not None}
            given = msgspec.convert({"inSuccessfulContractCall": not given.get("rolledBack")} | fields, RawEvent)
        if not isinstance(given, RawEvent):
            given = self._place(given if isinstance(given, Placed) else Placed(given))
        if given.id <= self._last.id:
            raise ValueError(f"Events must be in chain order, but {given.id} is given after {self._last.id}.")
        self._last = given
        return given

    def _place(self, placed: Placed) -> RawEvent:
        last, event = self._last, placed.event
        _, transaction, operation, index = parts_of(last.id)
        ledger = placed.ledger or max(1, last.ledger + (not placed.same_transaction))
        if ledger != last.ledger:
            position = position_at(ledger, 1)
        elif placed.same_transaction:
            position = position_at(ledger, transaction, operation, index + 1)
        else:
            position = position_at(ledger, transaction + 1)
        closed_at = placed.time or last.closed_at + (ledger - last.ledger) * _LEDGER_TIME
        if closed_at.tzinfo is None:
            raise ValueError(f"The time {closed_at} needs a time zone, such as tzinfo=UTC.")
        origin = position, ledger, closed_at.astimezone(UTC), sha256(position[:19].encode()).hexdigest()
        emitter = placed.contract or self._contract
        if isinstance(event, Xdr):
            return RawEvent(*origin, event.value, event.topics, emitter)
        if placed.symbol and placed.symbol not in event.__symbols__:
            raise ValueError(f"{type(event).__name__} is not declared with the symbol {placed.symbol!r}.")
        prefix = next((each for each in event.__prefixes__ if placed.symbol in (None, *each[:1])), ())
        return _Written(*origin, b"", tuple(map(_symbol_xdr, prefix)), emitter, declared=event)


def _symbol_xdr(symbol: str) -> bytes:
    text = symbol.encode().decode("unicode_escape").encode("latin-1")  # a declaration has it as `escape` gives it
    return Kind.SYMBOL.to_bytes(4) + len(text).to_bytes(4) + text + bytes(-len(text) % 4)
