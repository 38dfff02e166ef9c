"""The response archive, and the way into it from an event. Each route needs a key, and no answer is cached."""

from base64 import b64encode, urlsafe_b64decode, urlsafe_b64encode
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, TypeVar, get_args
from uuid import UUID

import msgspec
from litestar import Response, get, patch, post
from msgspec import Meta, Struct

from ledgerfold.api.access import require_key
from ledgerfold.api.backend import HttpRequest, backend_of, json_response
from ledgerfold.api.dao.forms import DEFAULT_LIMIT, LIMIT, text_parameter
from ledgerfold.api.errors import ApiError
from ledgerfold.api.flaws import Flaw, Flawed, read_all, refusal
from ledgerfold.api.keys import Key, Scope
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import EVENT_CURSOR, ORPHANED, Parameter, where
from ledgerfold.indexer.archive import reading, retention
from ledgerfold.indexer.archive.records import MAX_RETENTION_DAYS, Outcome, Record
from ledgerfold.indexer.audit.provenance import Provenance, provenance
from ledgerfold.readmodel import audit

T = TypeVar("T")

ROOT = "/api/v1/sources/response-archive"


class RecordPage(Struct, rename="camel"):
    items: list[Record]
    next_cursor: str | None


class RecordBody(Struct, rename="camel", omit_defaults=True):
    """`bodyBase64` is present only when the body is not UTF-8, so that `body` cannot hold it exactly."""

    body: str | None
    content_type: str | None
    body_hash: str | None
    body_bytes: int
    body_truncated: bool
    body_redacted: bool
    body_base64: str | None = None


class Retention(Struct, rename="camel", forbid_unknown_fields=True):
    """Null places a legal hold."""

    retention_days: Annotated[int, Meta(ge=1, le=MAX_RETENTION_DAYS)] | None


class Pruned(Struct):
    deleted: int


def _instant(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _cursor(last: Record) -> str:
    return urlsafe_b64encode(f"{last.collected_at.isoformat()} {last.id}".encode()).decode().rstrip("=")


def _place(cursor: str) -> reading.Place:
    time, id = urlsafe_b64decode(cursor + "==").decode().split(" ")
    return reading.Place(_instant(time), UUID(id))


OUTCOMES = get_args(Outcome)
_TIME = "an ISO 8601 time, such as 2027-01-04T02:30:00Z", _instant, {"type": "string", "format": "date-time"}
_SOURCE = text_parameter("sourceKey")
_LISTING = (
    _SOURCE,
    text_parameter("subject"),
    Parameter(
        "outcome",
        f"one of {', '.join(OUTCOMES)}",
        where(OUTCOMES.__contains__),
        {"type": "string", "enum": OUTCOMES},
    ),
    text_parameter("collectionRunId"),
    Parameter("from", *_TIME),
    Parameter("to", *_TIME),
    Parameter("cursor", "the nextCursor of a page", _place, {"type": "string"}),
    LIMIT,
)
ID = Parameter("id", "a record's id, which is a UUID", UUID, {"type": "string", "format": "uuid"}, "path")
_EVENT_ID = replace(EVENT_CURSOR, name="id", expected="an event id: 19 digits, a dash and 10 digits", place="path")


def existing(answer: T | None) -> T:
    if answer is None:
        raise ApiError(404, "The archive has no such record. It may have expired.")
    return answer


@get(ROOT)
async def records(request: HttpRequest) -> Response[bytes]:
    require_key(request, Scope.ARCHIVE_READ)
    return json_response(await listed(request))


async def listed(request: HttpRequest) -> RecordPage:
    *filters, before, limit = read_all(request, _LISTING)
    wanted = reading.Filter(*filters)
    if wanted.since and wanted.until and wanted.since > wanted.until:
        raise refusal(Flaw("from", "from must not be later than to."))
    items = await reading.page(backend_of(request).database, wanted, before, limit or DEFAULT_LIMIT)
    return RecordPage(items, _cursor(items[-1]) if items else None)


@get(f"{ROOT}/stats")
async def stats(request: HttpRequest) -> Response[bytes]:
    require_key(request, Scope.ARCHIVE_READ)
    [source_key] = read_all(request, [_SOURCE])
    return json_response(await reading.stats(backend_of(request).database, source_key))


@get(ROOT + "/{id:str}")
async def record(request: HttpRequest) -> Response[bytes]:
    require_key(request, Scope.ARCHIVE_READ)
    [id] = read_all(request, [ID])
    return json_response(existing(await reading.record(backend_of(request).database, id)))


@get(ROOT + "/{id:str}/body")
async def record_body(request: HttpRequest) -> Response[bytes]:
    """Always inside JSON: a browser must not run what an upstream server sent as a page of this origin."""
    require_key(request, Scope.ARCHIVE_READ)
    [id] = read_all(request, [ID])
    of, body = existing(await reading.record_with_body(backend_of(request).database, id))
    answer = RecordBody(None, of.content_type, of.body_hash, of.body_bytes, of.body_truncated, of.body_redacted)
    if body is not None:
        answer.body = body.decode(errors="replace")
        if answer.body.encode() != body:
            answer.body_base64 = b64encode(body).decode()
    return json_response(answer)


@patch(ROOT + "/{id:str}/retention")
async def set_retention(request: HttpRequest) -> Response[bytes]:
    key = require_key(request, Scope.ADMIN_CONFIG)
    [id], days = read_all(request, [ID]), _retention_days(await request.body())
    return json_response(await retain(request, key, id, days))


async def retain(request: HttpRequest, key: Key, id: UUID, days: int | None) -> Record:
    """None places a hold. The change commits together with its entry in the audit log."""
    async with backend_of(request).database.transaction() as connection:
        before = existing(await reading.locked_record(connection, id))
        after = existing(await retention.set_retention(connection, id, days))
        change = {
            "id": id,
            "retention_days": days,
            "was_expiring_at": before.expires_at,
            "expires_at": after.expires_at,
        }
        actor = audit.Actor(key.name, str(request.scope.get("client_ip")))
        await audit.write(connection, actor, audit.NO_CONTRACT, "set_archive_retention", msgspec.to_builtins(change))
    return after


def _retention_days(body: bytes) -> int | None:
    try:
        return msgspec.json.decode(body, type=Retention).retention_days
    except (ValueError, RecursionError):
        rule = f"a whole number from 1 to {MAX_RETENTION_DAYS}, or null for a hold"
        raise refusal(Flaw("retentionDays", f"The body must be JSON with only retentionDays: {rule}.")) from None


@post(f"{ROOT}/prune")
async def prune(request: HttpRequest) -> Response[bytes]:
    require_key(request, Scope.ADMIN_CONFIG)
    backend = backend_of(request)
    return json_response(Pruned(await retention.prune(backend.database, backend.settings.archive.prune_batch)))


@get("/api/v1/events/{id:str}/provenance")
async def event_provenance(request: HttpRequest) -> Response[bytes]:
    require_key(request, Scope.ARCHIVE_READ)
    id, orphaned = read_all(request, [_EVENT_ID, ORPHANED])
    if not (found := await provenance(backend_of(request).database, id, orphaned=orphaned == "true")):
        raise ApiError(404, "There is no such event. Those that a reorg cut off are found with orphaned=true only.")
    return json_response(found)


_reads = partial(Operation, tag="archive", scope=Scope.ARCHIVE_READ, others={400: Flawed})
_changes = partial(_reads, scope=Scope.ADMIN_CONFIG)

HANDLERS = [records, stats, record, record_body, set_retention, prune, event_provenance]
OPERATIONS = [
    _reads(ROOT, "Archived replies, newest first", RecordPage, _LISTING),
    _reads(f"{ROOT}/stats", "How much is archived", reading.ArchiveStats, [_SOURCE]),
    _reads(ROOT + "/{id}", "One record, without its body", Record, [ID]),
    _reads(ROOT + "/{id}/body", "A record's body, as JSON text", RecordBody, [ID]),
    _changes(ROOT + "/{id}/retention", "Place a hold, or set an expiry", Record, [ID], method="patch", body=Retention),
    _changes(f"{ROOT}/prune", "Delete what has expired", Pruned, method="post", others={}),
    _reads("/api/v1/events/{id}/provenance", "The reply that carried an event", Provenance, [_EVENT_ID, ORPHANED]),
]
