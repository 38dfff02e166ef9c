"""The raw feed, in pages and as a stream."""

import asyncio
import re
from collections.abc import AsyncGenerator

import psycopg
from litestar import Response, get
from litestar.types import ASGIApp
from msgspec import Struct
from msgspec.structs import replace

from ledgerfold.api import parameters
from ledgerfold.api.asgi import header
from ledgerfold.api.backend import Backend, HttpRequest, backend_of, json_response
from ledgerfold.api.chunks import MOST_EVENTS, Wanted, id_line
from ledgerfold.api.items import Event, item_of
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import DEFAULT_LIMIT, EVENT_CURSOR, LIMIT, ORDER, Parameter, Query, query_of, text_schema
from ledgerfold.indexer.coverage import Span
from ledgerfold.indexer.feed import Filter
from ledgerfold.indexer.stellar.position import Position, is_position
from ledgerfold.schema.backoff import Backoff

_FILTERS = (parameters.CONTRACT, parameters.SYMBOL, parameters.ADDRESS, parameters.TX)
_FRAME_ID = r"([0-9]{19}-[0-9]{10})(?:\.([0-9]{1,18}))?"


def _frame_id(text: str) -> tuple[Position, int | None]:
    """A bare event id has no count of rewrites."""
    match = re.fullmatch(_FRAME_ID, text)
    if not (match and is_position(match[1])):
        raise ValueError
    return match[1], int(match[2]) if match[2] else None


_STREAM_CURSOR = Parameter("cursor", "an event id, or the id of a frame", _frame_id, text_schema(_FRAME_ID))
_LAST_EVENT_ID = Parameter("Last-Event-ID", "the id of a frame", _frame_id, text_schema(_FRAME_ID), place="header")

_ORPHANED = Parameter(
    "orphaned", "true or false", parameters.matching("true|false"), {"type": "boolean", "default": False}
)


class EventPage(Struct, rename="camel"):
    items: list[Event]
    next_cursor: str | None


def _filter(query: Query) -> Filter:
    contract, symbol, address, tx = (each.read(query) for each in _FILTERS)
    return Filter(contract, symbol, address, tx)


@get("/api/v1/events")
async def events(request: HttpRequest) -> Response[bytes]:
    backend, query = backend_of(request), query_of(request.scope)
    wanted, cursor = replace(_filter(query), orphaned=_ORPHANED.read(query) == "true"), EVENT_CURSOR.read(query)
    limit, descending = LIMIT.read(query) or DEFAULT_LIMIT, ORDER.read(query) == "desc"
    state = await backend.states.fresh()
    async with asyncio.timeout(backend.settings.statement_timeout or None):  # a page may take many statements
        found = await backend.feed.page(state.coverage, wanted, cursor, limit, descending=descending)
    return json_response(EventPage([item_of(event) for event in found], found[-1].id if found else None))


@get("/api/v1/events/stream")
async def stream(request: HttpRequest) -> ASGIApp:
    backend, query = backend_of(request), query_of(request.scope)
    wanted, resume = _filter(query), _STREAM_CURSOR.read(query)
    if last_seen := header(request.scope["headers"], b"last-event-id"):
        resume = _LAST_EVENT_ID.check(last_seen.decode("latin-1"))
    coverage = (await backend.states.fresh()).coverage
    position, rewrites = resume or (coverage.horizon(wanted.contract), None)
    return backend.streams.response(
        _frames(backend, wanted, position, coverage.rewrites if rewrites is None else rewrites)
    )


async def _frames(backend: Backend, wanted: Filter, position: Position, rewrites: int) -> AsyncGenerator[bytes, None]:
    streams, backoff, limit = backend.streams, Backoff(longest=3), MOST_EVENTS
    beats = streams.beats
    yield id_line(position, rewrites) + b"\n"  # a client that drops before any event resumes from here
    while True:
        changed, coverage = streams.upcoming(), backend.states.latest.coverage
        horizon = coverage.horizon(wanted.contract)
        if coverage.rewrites != rewrites:
            position, rewrites = horizon, coverage.rewrites
            yield b'event: resync\n%bdata: {"cursor":"%b"}\n\n' % (id_line(position, rewrites), position.encode())
        elif beats != streams.beats:
            beats = streams.beats
            yield b": heartbeat\n\n"
        elif position >= horizon:
            await changed.wait()
        else:
            try:
                frames, position, limit = await backend.chunks.get(
                    Wanted(wanted, Span(position, horizon), rewrites, limit)
                )
            except (psycopg.OperationalError, TimeoutError):
                await backoff.wait()
                continue
            backoff.reset()
            if frames:
                yield frames


HANDLERS = [events, stream]
OPERATIONS = [
    Operation(
        "/api/v1/events", "Logged events, oldest first", EventPage, (*_FILTERS, _ORPHANED, ORDER, EVENT_CURSOR, LIMIT)
    ),
    Operation(
        "/api/v1/events/stream",
        "The same events as they are logged, one in the data of each frame",
        str,
        (*_FILTERS, _STREAM_CURSOR, _LAST_EVENT_ID),
        media_type="text/event-stream",
    ),
]
