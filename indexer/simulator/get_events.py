"""The rules of getEvents: validation, the range, the window, cursors and each version's fields."""

import re
from typing import Annotated, Any

import msgspec
from stellar_sdk.xdr import SCVal

from ledgerfold.indexer.simulator.events import Events, heading_of
from ledgerfold.indexer.simulator.faults import too_slow
from ledgerfold.indexer.simulator.filters import Filter
from ledgerfold.indexer.simulator.node import View
from ledgerfold.indexer.simulator.protocol import INTERNAL, INVALID_PARAMS, INVALID_REQUEST, RpcError, malformed, parse
from ledgerfold.indexer.stellar.position import LAST_INDEX, Position, end_of, ledger_of, position_at

WINDOW = 10_000
DEFAULT_LIMIT = 100

Unsigned = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class Pagination(msgspec.Struct, frozen=True):
    cursor: str | None = None
    limit: Unsigned = 0


class _Request(msgspec.Struct, rename="camel"):
    start_ledger: Unsigned = 0
    end_ledger: Unsigned = 0
    filters: list[Filter] = []
    pagination: Pagination = Pagination()
    xdr_format: str = ""


def get_events(view: View, params: Any) -> list[bytes]:
    """The result in pieces, so that a page of megabytes is copied only once."""
    request = parse(params, _Request)
    cursor = request.pagination.cursor
    start = position_at(request.start_ledger) if cursor is None else _after(cursor)
    if problem := _problem(request, view.settings.max_limit):
        raise RpcError(INVALID_PARAMS, problem)

    first = ledger_of(start)
    _check_range(view, first)
    end = min(first + WINDOW, view.latest + 1, request.end_ledger or view.latest + 1)
    if view.settings.scan_limit is not None and end - first > view.settings.scan_limit:
        raise too_slow()

    version = view.settings.version
    limit = request.pagination.limit or min(DEFAULT_LIMIT, view.settings.max_limit)
    page = _select(view.chain.closed, _as_applied(request.filters, version), start, position_at(end), limit)
    rest: dict[str, object] = {"latestLedger": view.latest}
    if version >= 22:
        rest["cursor"] = heading_of(page[-1]).id if len(page) == limit else end_of(end - 1)
    if version >= 23:
        rest |= {"oldestLedger": view.oldest, **view.close_times(str)}
    if not 23 <= version < 29 or request.xdr_format == "json":
        page = [_reshaped(event, version, request.xdr_format) for event in page]
    return [b'{"events":[', b",".join(page), b"]," + msgspec.json.encode(rest)[1:]]


def _after(cursor: str) -> Position:
    """The server adds 1 to a cursor's index, which on an end marker wraps to 0."""
    parts = re.fullmatch(r"([0-9]{1,19})-([0-9]{1,10})", cursor)
    if not parts or int(parts[1]) >= 2**63 or int(parts[2]) > LAST_INDEX:
        raise malformed(f"invalid event id {cursor}")
    return f"{int(parts[1]):019}-{(int(parts[2]) + 1) & LAST_INDEX:010}"


def _problem(request: _Request, max_limit: int) -> str | None:
    if request.xdr_format not in ("", "base64", "json"):
        return f"got '{request.xdr_format}': expected base64, json for optional 'xdrFormat'"
    if request.pagination.cursor and (request.start_ledger or request.end_ledger):
        return "ledger ranges and cursor cannot both be set"
    if not request.pagination.cursor and not request.start_ledger:
        return "startLedger must be positive"
    if request.pagination.limit > max_limit:
        return f"limit must not exceed {max_limit}"
    if len(request.filters) > 5:
        return "maximum 5 filters per request"
    for number, each in enumerate(request.filters, 1):
        if problem := each.problem():
            return f"filter {number} invalid: {problem}"
    return None


def _check_range(view: View, ledger: int) -> None:
    if view.oldest <= ledger <= view.latest:
        return
    if view.settings.version >= 21.5:
        raise RpcError(INVALID_REQUEST, f"startLedger must be within the ledger range: {view.oldest} - {view.latest}")
    side = "before oldest" if ledger < view.oldest else "after newest"
    raise RpcError(INVALID_REQUEST, f"start is {side} ledger")


def _as_applied(filters: list[Filter], version: float) -> list[Filter]:
    """Servers before 27.1.1 hold a filter that names no contract, or no type, to those that the others name."""
    if version > 27.1:
        return filters
    contracts = [contract for each in filters for contract in each.contract_ids]
    types = ",".join(each.type for each in filters if each.type)
    return [Filter(each.type or types, each.contract_ids or contracts, each.topics) for each in filters]


def _select(events: Events, filters: list[Filter], start: Position, end: Position, limit: int) -> list[bytes]:
    named = filters and all(each.contract_ids for each in filters)
    contracts = {contract for each in filters for contract in each.contract_ids} if named else None
    needs_reading = any(each.type or each.topics for each in filters)
    row, stop = events.row_at(start), events.row_at(end)
    page: list[bytes] = []
    while len(page) < limit and (rows := events.rows(contracts, row, stop, limit)):
        found = map(events.rendered.__getitem__, rows)
        page += (event for event in found if _matches(filters, event)) if needs_reading else found
        row = rows[-1] + 1
    del page[limit:]
    return page


def _matches(filters: list[Filter], event: bytes) -> bool:
    heading = heading_of(event)
    return any(each.matches(heading) for each in filters)


def _reshaped(rendered: bytes, version: float, xdr_format: str) -> bytes:
    event = msgspec.json.decode(rendered)
    if version < 21.5:
        event.setdefault("topic", [])
    if version < 23:
        event.pop("operationIndex", None)
        event.pop("transactionIndex", None)
        event["pagingToken"] = event["id"]
    if version >= 29:
        event.pop("inSuccessfulContractCall", None)
    if xdr_format == "json":
        if topics := event.pop("topic", None):
            event["topicJson"] = [_as_json(topic) for topic in topics]
        event["valueJson"] = _as_json(event.pop("value"))
    return msgspec.json.encode(event)


def _as_json(value: str) -> msgspec.Raw:
    try:
        return msgspec.Raw(SCVal.from_xdr(value).to_json())
    except (ValueError, EOFError) as error:
        raise RpcError(INTERNAL, f"could not parse event: {error}") from error
