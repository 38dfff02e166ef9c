"""Lists of logged events. Under /frontend each is a bare array."""

import asyncio
from collections.abc import Awaitable, Callable

from litestar import Response, get
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from ledgerfold.api.backend import HttpRequest, backend_of, json_response
from ledgerfold.api.bodies import Kept
from ledgerfold.api.caching import Cache
from ledgerfold.api.dao.forms import LIMIT
from ledgerfold.api.dao.reads import paging
from ledgerfold.api.dao.reads.entries import ACTIVITY, DaoEvent, Entry, FrontendEntry, entry_of, event_of, items_of
from ledgerfold.api.dao.reads.members import ADDRESS
from ledgerfold.api.dao.reads.paging import AFTER, BEFORE, ID, choice, from_path, limit_of, operation, up_to
from ledgerfold.api.dao.scope import CONTRACT, is_frontend, reader_of
from ledgerfold.api.parameters import SYMBOL, Parameter, query_of
from ledgerfold.indexer.coverage import Span
from ledgerfold.indexer.feed import Feed, Filter
from ledgerfold.indexer.stellar.addresses import is_contract
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import END, ORIGIN, just_before
from ledgerfold.indexer.stellar.values import escape
from ledgerfold.readmodel.dao.queries import events as queries
from ledgerfold.readmodel.dao.queries.reader import Page, Reader

_LONGEST_TIMELINE = 2000
_UNFOLDED_A_READ = 1000  # whatever the limit, since most quarantined events decode and are passed over

_UNDECODED = Parameter("decode_error", "true, for only the events that do not decode", str, {"type": "string"})
_ACTIVITY_SYMBOL = choice("symbol", *ACTIVITY)
_ADMIN_SYMBOL = choice(
    "symbol", "init", "admin_add", "admin_rem", "threshold", "policy", "paused", "unpaused",
    "pol_prop", "pol_canc", "pset", "prev", "tok_prop", "tok_add", "tok_rem",
)  # fmt: skip


class DaoEventPage(Struct, rename="camel"):
    events: list[DaoEvent]
    next_cursor: str | UnsetType = UNSET


class Activity(Struct):
    activity: list[Entry]


class Timeline(Struct):
    timeline: list[Entry]
    truncated: bool
    total: int


@get("/api/events", kept=Kept.UNTIL_REVISION)
async def events(request: HttpRequest) -> Response[bytes]:
    """Reads as far as the log is whole, so it does not wait for the fold."""
    backend, query = backend_of(request), query_of(request.scope)
    asked, limit, descending = paging.span_of(query), limit_of(query), paging.is_descending(query)
    symbol = escape(text.encode()) if (text := SYMBOL.read(query)) else None
    dao = await reader_of(request)
    contract = CONTRACT.read(query) or (dao.watch.contract if dao.watch else "")
    async with asyncio.timeout(backend.settings.statement_timeout or None):  # a page may take many statements
        if _UNDECODED.read(query) == "true":
            known = dao.folded_through
            found = await _undecoded(dao, backend.feed, Page(*up_to(asked, known), limit, descending), symbol)
        else:
            known = backend.states.latest.coverage.horizon(contract) if is_contract(contract) else ORIGIN
            found = await backend.feed.within(
                up_to(asked, known), Filter(contract, symbol), limit, descending=descending
            )
    shown = list(map(event_of, found))
    body = shown if is_frontend(request) else DaoEventPage(shown, found[-1].id if found else UNSET)
    return json_response(body, cache=paging.cache_for(query, asked, known))


async def _undecoded(dao: Reader, feed: Feed, page: Page, symbol: str | None) -> list[RawEvent]:
    found: list[RawEvent] = []
    while len(found) < page.limit and (ids := await queries.unfolded(dao, page._replace(limit=_UNFOLDED_A_READ))):
        found += [raw for raw in await feed.at(ids) if symbol in (None, raw.symbol) and event_of(raw).decode_error]
        page = page._replace(through=just_before(ids[-1])) if page.descending else page._replace(after=ids[-1])
    return found[: page.limit]


@get("/api/admin/log", kept=Kept.UNTIL_REVISION)
async def admin_log(request: HttpRequest) -> Response[bytes]:
    query = query_of(request.scope)
    asked, limit, symbol = paging.span_before(query), limit_of(query), _ADMIN_SYMBOL.read(query)
    dao = await reader_of(request)
    found = await backend_of(request).feed.at(await queries.admin_log(dao, Page(*asked, limit), symbol))
    return json_response(list(map(event_of, found)), cache=paging.cache_for(query, asked, dao.folded_through))


@get("/api/members/{address:str}/activity", kept=Kept.UNTIL_REVISION)
async def activity(request: HttpRequest) -> Response[bytes]:
    backend, query, address = backend_of(request), query_of(request.scope), from_path(request, ADDRESS)
    asked, limit, symbol = paging.span_before(query), limit_of(query), _ACTIVITY_SYMBOL.read(query)
    dao = await reader_of(request)
    async with asyncio.timeout(backend.settings.statement_timeout or None):
        found = await backend.feed.within(
            up_to(asked, dao.folded_through),
            Filter(dao.watch.contract if dao.watch else "", symbol, address, among=tuple(ACTIVITY)),
            limit,
            descending=True,
            keep=lambda raw: not raw.rolled_back and address in items_of(event_of(raw)),
        )
    entries = list(map(entry_of, found))
    return json_response(entries if is_frontend(request) else Activity(entries), cache=Cache.LIVE)


@get("/api/loans/{id:str}/timeline", kept=Kept.UNTIL_REVISION)
async def loan_timeline(request: HttpRequest) -> Response[bytes]:
    return await _timeline(request, queries.loan_timeline)


@get("/api/proposals/treasury/{id:str}/timeline", kept=Kept.UNTIL_REVISION)
async def treasury_timeline(request: HttpRequest) -> Response[bytes]:
    return await _timeline(request, queries.treasury_timeline)


async def _timeline(
    request: HttpRequest, read: Callable[[Reader, int, Page], Awaitable[queries.Timeline]]
) -> Response[bytes]:
    number, after = from_path(request, ID), AFTER.read(query_of(request.scope)) or Span(ORIGIN, ORIGIN)
    page = Page(after.through, END, _LONGEST_TIMELINE + 1, descending=False)
    found = await read(await reader_of(request), number, page)
    entries = list(map(entry_of, await backend_of(request).feed.at(found.event_ids[:_LONGEST_TIMELINE])))
    if is_frontend(request):
        return json_response([replace(entry, data=entry.fields) for entry in entries], cache=Cache.LIVE)
    return json_response(Timeline(entries, len(found.event_ids) > _LONGEST_TIMELINE, found.total), cache=Cache.LIVE)


HANDLERS = [events, admin_log, activity, loan_timeline, treasury_timeline]
_EVENTS = operation(
    "/api/events", "A DAO's events, newest first", DaoEventPage,
    LIMIT, SYMBOL, _UNDECODED, paging.FROM_LEDGER, paging.TO_LEDGER, paging.ORDER, BEFORE, AFTER,
)  # fmt: skip
_ACTIVITY = operation(
    "/api/members/{address}/activity", "What a member did, newest first", Activity,
    ADDRESS, LIMIT, _ACTIVITY_SYMBOL, BEFORE,
)  # fmt: skip
_TIMELINES = (
    operation("/api/loans/{id}/timeline", "The events of a loan and its proposal, oldest first", Timeline, ID, AFTER),
    operation("/api/proposals/treasury/{id}/timeline", "A withdrawal's events, oldest first", Timeline, ID, AFTER),
)
OPERATIONS = [
    _EVENTS,
    operation("/api/admin/log", "What its admins did, newest first", list[DaoEvent], LIMIT, _ADMIN_SYMBOL, BEFORE),
    _ACTIVITY,
    *_TIMELINES,
    paging.under_frontend(_EVENTS, list[DaoEvent]),
    paging.under_frontend(_ACTIVITY, list[Entry]),
    *(paging.under_frontend(each, list[FrontendEntry]) for each in _TIMELINES),
]
