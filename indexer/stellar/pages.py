"""A page of `getEvents`, checked, and what it proves about the chain."""

import base64
import re
from dataclasses import replace
from operator import attrgetter, lt
from typing import Any

import msgspec
from msgspec import Struct

from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.stellar.events import RawEvent, from_base64
from ledgerfold.indexer.stellar.position import LAST_INDEX, Position, end_of, is_position, ledger_of, parts_of
from ledgerfold.indexer.stellar.rpc import Rpc, RpcError

_IDS = re.compile(r"(?:[0-9]{19}-[0-9]{10},)*+")
_LARGEST_INDEX = f"{LAST_INDEX:010}"


class Page(Struct):
    """Every event of the contracts asked for that lies in (after, through]."""

    after: Position
    through: Position
    events: list[RawEvent]
    latest_ledger: int
    oldest_ledger: int | None  # version 22 does not say
    reply: Reply
    close_times: dict[int, int] = {}  # of the node's oldest and latest ledgers, in Unix seconds; from version 23

    @property
    def at_tip(self) -> bool:
        """A short or empty page proves nothing by itself: the node may only have reached the end of its window."""
        return self.through >= end_of(self.latest_ledger)


class _Result(Struct, rename="camel"):
    events: list[RawEvent]
    latest_ledger: int
    cursor: str = ""
    oldest_ledger: int | None = None
    latest_ledger_close_time: int | None = None
    oldest_ledger_close_time: int | None = None


def read_page(rpc: Rpc, reply: Reply, after: Position) -> Page:
    try:
        result = rpc.parse(reply, _Result)
    except RpcError as error:
        if "Invalid base64" not in str(error):
            raise
        # The mended bytes are not what the node sent, so they are read where nothing is recorded.
        result = Rpc(rpc.endpoint).parse(_with_bad_base64_kept(reply), _Result)
    if not result.cursor:
        raise rpc.failed(reply, "getEvents gave no cursor. Use a node that runs Stellar RPC 22 or later.", "garbled")
    if flaw := _flaw_in(result):
        raise rpc.failed(reply, f"getEvents gave a garbled reply: {flaw}", "garbled")
    # Early releases of version 22 wrote their end marker with another operation and index.
    is_marker = parts_of(result.cursor)[3] >= LAST_INDEX - 1
    through = end_of(ledger_of(result.cursor)) if is_marker else result.cursor
    events = [event for event in result.events if event.id > after and event.type != "diagnostic"]
    ends = {
        result.oldest_ledger: result.oldest_ledger_close_time,
        result.latest_ledger: result.latest_ledger_close_time,
    }
    times = {ledger: time for ledger, time in ends.items() if ledger and time}
    return Page(after, max(after, through), events, result.latest_ledger, result.oldest_ledger, reply, times)


def _flaw_in(result: _Result) -> str | None:
    """What the log could never take back. Each check runs over a whole column, at the speed of C."""
    if not is_position(result.cursor) or not ledger_of(result.cursor) <= result.latest_ledger < 2**31:
        return "its cursor is not a position on the node's chain"
    ids = [event.id for event in result.events]
    if not ids:
        return None
    joined = ",".join(ids) + ","
    if len(joined) != 31 * len(ids) or not _IDS.fullmatch(joined) or max(each[20:] for each in ids) > _LARGEST_INDEX:
        return "an event id is malformed"
    if not all(map(lt, ids, ids[1:])) or ids[-1] > result.cursor:
        return "its events are out of order"
    if "".join(map(attrgetter("tx_hash"), result.events)).encode().translate(None, b"0123456789abcdef"):
        return "a transaction hash is malformed"
    if not all(re.fullmatch("(C[A-Z2-7]{55})?", each) for each in set(map(attrgetter("contract"), result.events))):
        return "a contract id is malformed"
    return None


def _with_bad_base64_kept(reply: Reply) -> Reply:
    """One event that is not even base64 must not hold up the rest for ever."""

    def mend(text: Any) -> Any:
        return base64.b64encode(from_base64(text)).decode() if isinstance(text, str) else text

    try:
        envelope = msgspec.json.decode(reply.body or b"")
        for event in envelope["result"]["events"]:
            event["value"], event["topic"] = mend(event["value"]), [mend(each) for each in event.get("topic", ())]
    except (ValueError, LookupError, TypeError):
        return reply
    return replace(reply, body=msgspec.json.encode(envelope))
