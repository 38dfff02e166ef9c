"""The raw feed, in pages and as a stream."""

import asyncio
import re

import psycopg
from litestar import Response, get
from litestar.types import ASGIApp
from msgspec import Struct
from msgspec.structs import replace

from ledgerfold.api.asgi import header
from ledgerfold.api.audiences import Step
from ledgerfold.api.backend import Backend, HttpRequest, backend_of, json_response, state_of
from ledgerfold.api.bodies import Kept
from ledgerfold.api.chunks import MOST_EVENTS, id_line
from ledgerfold.api.items import Event, item_of
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import (
    DEFAULT_LIMIT,
    EVENT_CURSOR,
    EVENT_FILTERS,
    LIMIT,
    ORDER,
    ORPHANED,
    Parameter,
    Query,
    query_of,
    text_schema,
)
from ledgerfold.indexer.coverage import Span
from ledgerfold.indexer.feed import Filter
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import Position, is_position
from ledgerfold.schema.backoff import Backoff

PAGE_PARAMETERS = (*EVENT_FILTERS, ORPHANED, ORDER, EVENT_CURSOR, LIMIT)
_FRAME_ID = r"([0-9]{19}-[0-9]{10})(?:\.([0-9]{1,18}))?"


def _frame_id(text: str) -> tuple[Position, int | None]:
    """A bare event id has no count of rewrites."""
    match = re.fullmatch(_FRAME_ID, text)
    if not (match and is_position(match[1])):
        raise ValueError
    return match[1], int(match[2]) if match[2] else None


_STREAM_CURSOR = Parameter("cursor", "an event id, or the id of a frame", _frame_id, text_schema(_FRAME_ID))
_LAST_EVENT_ID = Parameter("Last-Event-ID", "the id of a frame", _frame_id, text_schema(_FRAME_ID), place="header")


class EventPage(Struct, rename="camel"):
    items: list[Event]
    next_cursor: str | None


def _filter(query: Query) -> Filter:
    contract, symbol, address, tx = (each.read(query) for each in EVENT_FILTERS)
    return Filter(contract, symbol, address, tx)


async def read_events(request: HttpRequest, query: Query) -> list[RawEvent]:
    """One page. The console reads through here too."""
    wanted, cursor = replace(_filter(query), orphaned=ORPHANED.read(query) == "true"), EVENT_CURSOR.read(query)
    limit, descending = LIMIT.read(query) or DEFAULT_LIMIT, ORDER.read(query) == "desc"
    backend, state = backend_of(request), await state_of(request)
    async with asyncio.timeout(backend.settings.statement_timeout or None):  # a page may take many statements
        return await backend.feed.page(state.coverage, wanted, cursor, limit, descending=descending)


@get("/api/v1/events", kept=Kept.UNTIL_REVISION)
async def events(request: HttpRequest) -> Response[bytes]:
    found = await read_events(request, query_of(request.scope))
    return json_response(EventPage([item_of(event) for event in found], found[-1].id if found else None))


@get("/api/v1/events/stream")
async def stream(request: HttpRequest) -> ASGIApp:
    backend, query = backend_of(request), query_of(request.scope)
    wanted, resume = _filter(query), _STREAM_CURSOR.read(query)
    if last_seen := header(request.scope["headers"], b"last-event-id"):
        resume = _LAST_EVENT_ID.check(last_seen.decode("latin-1"))
    coverage = (await backend.states.fresh()).coverage
    position, rewrites = resume or (coverage.horizon(wanted.contract), None)
    rewrites = coverage.rewrites if rewrites is None else rewrites
    opening = id_line(position, rewrites) + b"\n"  # a client that drops before any event resumes from here
    return backend.streams.response(Step(opening, _Place(backend, wanted, position, rewrites, backend.streams.beats)))


class _Place(Struct, frozen=True):
    backend: Backend
    wanted: Filter
    position: Position
    rewrites: int
    beats: int
    limit: int = MOST_EVENTS

    async def step(self) -> Step:
        backend, streams, backoff = self.backend, self.backend.streams, Backoff(longest=3)
        while True:
            changed, coverage = streams.upcoming(), backend.states.latest.coverage
            horizon, rewrites = coverage.horizon(self.wanted.contract), coverage.rewrites
            if self.rewrites != rewrites:
                resync = b'event: resync\n%bdata: {"cursor":"%b"}\n\n' % (id_line(horizon, rewrites), horizon.encode())
                return Step(resync, replace(self, position=horizon, rewrites=rewrites))
            if self.beats != streams.beats:
                return Step(b": heartbeat\n\n", replace(self, beats=streams.beats))
            if self.position >= horizon:
                await changed.wait()
                continue
            try:
                chunk = await backend.chunks.get(self.wanted, Span(self.position, horizon), rewrites, self.limit)
                await backend.states.fresh()  # it fails if a server that lacks part of that span has answered
            except (psycopg.OperationalError, TimeoutError):
                await backoff.wait()
            else:
                return Step(chunk.frames, replace(self, position=chunk.through, limit=chunk.next_limit))


HANDLERS = [events, stream]
OPERATIONS = [
    Operation("/api/v1/events", "Logged events, oldest first", EventPage, PAGE_PARAMETERS),
    Operation(
        "/api/v1/events/stream",
        "The same events as they are logged, one in the data of each frame",
        str,
        (*EVENT_FILTERS, _STREAM_CURSOR, _LAST_EVENT_ID),
        media_type="text/event-stream",
    ),
]
