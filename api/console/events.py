"""The log: a filtered list, and a page for each event."""

from dataclasses import replace
from typing import NamedTuple

from litestar import Response, get

from ledgerfold.api.backend import HttpRequest, backend_of, state_of
from ledgerfold.api.console.listings import asked, link, sized
from ledgerfold.api.console.pages import render
from ledgerfold.api.console.sessions import sign_in_url, visitor_of
from ledgerfold.api.console.values import Allowance, Value
from ledgerfold.api.errors import ApiError
from ledgerfold.api.keys import Scope
from ledgerfold.api.parameters import EVENT_CURSOR, ORPHANED, Query
from ledgerfold.api.routes.events import PAGE_PARAMETERS, read_events
from ledgerfold.indexer.audit.provenance import provenance
from ledgerfold.indexer.stellar.events import RawEvent, to_base64
from ledgerfold.indexer.stellar.position import ORIGIN, Position, end_of, just_before, ledger_of

_API = "/api/v1/events"
_ID = replace(EVENT_CURSOR, name="An event's id", expected="19 digits, a dash and 10 digits")
_TOPICS_IN_LIST, _MOST_TOPICS = 6, 32
_LONGEST_XDR = 16_384  # characters


class Line(NamedTuple):
    event: RawEvent
    topics: list[Value]  # those after the symbol
    more_topics: int
    data: Value


class Part(NamedTuple):
    name: str
    value: Value
    xdr: str
    more_xdr: int


def line_of(event: RawEvent) -> Line:
    allowance, topics = Allowance.in_list(), event.topics[0 if event.symbol is None else 1 :]
    shown = [allowance.of_xdr(topic) for topic in topics[:_TOPICS_IN_LIST]]
    return Line(event, shown, len(topics) - len(shown), allowance.of_xdr(event.value))


def _parts(event: RawEvent) -> list[Part]:
    named = [*((f"Topic {n}", topic) for n, topic in enumerate(event.topics[:_MOST_TOPICS])), ("Data", event.value)]
    allowance, parts = Allowance.on_own_page(), []
    for name, xdr in named:
        text = to_base64(xdr)
        parts.append(Part(name, allowance.of_xdr(xdr), text[:_LONGEST_XDR], max(0, len(text) - _LONGEST_XDR)))
    return parts


def _filters(request: HttpRequest) -> Query:
    """Only a symbol can have a space that was meant."""
    given = asked(request, (each.name for each in PAGE_PARAMETERS))
    return {name: texts if name == "symbol" else [text.strip() for text in texts] for name, texts in given.items()}


@get("/events")
async def events(request: HttpRequest) -> Response[str]:
    given = _filters(request)
    try:
        query, limit = sized({"order": ["desc"], **given})
        found = await read_events(request, query)
    except ApiError as refusal:
        return render(request, "events.html", refusal.status, refusal=str(refusal), live=False)
    newest_first, cursor = query["order"] == ["desc"], EVENT_CURSOR.read(query)
    return render(
        request,
        "events.html",
        refusal=None,
        given={name: texts[0] for name, texts in given.items()},
        lines=[line_of(event) for event in found],
        live=not cursor if newest_first else len(found) < limit,  # where a new event would land
        newest_first=newest_first,
        from_ledger=ledger_of(cursor) + 1 if cursor and cursor == end_of(ledger_of(cursor)) else None,
        next=link("/events", given, cursor=found[-1].id) if len(found) >= limit else None,
        first=link("/events", given, cursor=None) if cursor else None,
        api=link(_API, query),
    )


async def _one(request: HttpRequest, id: Position, given: Query) -> tuple[RawEvent, Query]:
    """With the query that gives it. A contract's own feed may be ahead of the feed of all, so that one is read."""
    await state_of(request)  # or a replica may not have the event yet
    query = {**given, "cursor": [id if id == ORIGIN else just_before(id)], "limit": ["1"]}
    if ORPHANED.read(given) != "true" and (logged := await backend_of(request).feed.at([id])):
        query["contract"] = [logged[0].contract]
    found = [event for event in await read_events(request, query) if event.id == id]
    if not found:
        raise ApiError(
            404,
            f"The log has no event {id}. Its contract may not be watched, its ledger {ledger_of(id)} "
            "may not be scanned, or a reorg may have cut it off.",
        )
    return found[-1], query


@get("/events/{id:str}")
async def event(request: HttpRequest) -> Response[str]:
    id, given = _ID.check(request.path_params["id"]), asked(request, ["orphaned", "tx"])
    found, query = await _one(request, id, given)
    orphaned, visitor = ORPHANED.read(given) == "true", await visitor_of(request)
    may_trace = visitor and visitor.may(Scope.ARCHIVE_READ)
    origin = await provenance(backend_of(request).database, id, orphaned=orphaned) if may_trace else None
    return render(
        request,
        "event.html",
        event=found,
        orphaned=orphaned,
        ledger_url=from_ledger(found.ledger),
        contents=_parts(found),
        more_topics=max(0, len(found.topics) - _MOST_TOPICS),
        may_trace=may_trace,
        origin=origin if origin and origin.tx_hash == found.tx_hash else None,  # orphans can share an id
        sign_in=sign_in_url(request),
        api=link(_API, query),
    )


def from_ledger(ledger: int) -> str:
    return link("/events", {}, order="asc", cursor=end_of(ledger - 1) if ledger else None)


HANDLERS = [events, event]
