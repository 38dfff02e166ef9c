"""The response archive, for a visitor whose key may read it."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from litestar import Response, get, post
from litestar.handlers import HTTPRouteHandler

from ledgerfold.api.backend import HttpRequest, backend_of
from ledgerfold.api.console import sessions
from ledgerfold.api.console.pages import render, see_other, url
from ledgerfold.api.console.sign_in import ARCHIVE, ask_for_key
from ledgerfold.api.dao.forms import number
from ledgerfold.api.dao.reads.paging import from_path, limit_of
from ledgerfold.api.errors import ApiError
from ledgerfold.api.keys import Scope
from ledgerfold.api.parameters import Parameter, query_of, where
from ledgerfold.api.routes import archive as api
from ledgerfold.indexer.archive import reading
from ledgerfold.indexer.archive.records import MAX_RETENTION_DAYS, Record

SHOWN_BYTES = 16_384  # of a body or a request. Escaping can make the page five times that

_FILTERS = "sourceKey", "subject", "outcome", "collectionRunId", "from", "to", "limit"
_IN_RANGE = where(lambda text: 1 <= number(text) <= MAX_RETENTION_DAYS)
_DAYS = Parameter("days", f"a whole number from 1 to {MAX_RETENTION_DAYS}", lambda text: int(_IN_RANGE(text)), {})
_RECORD = ARCHIVE + "/{id:str}"

_Page = Callable[[HttpRequest, sessions.Visitor], Awaitable[Response[str] | Response[bytes]]]


def _for_readers(path: str) -> Callable[[_Page], HTTPRouteHandler]:
    """Anyone else is asked for a key, before anything is read or checked."""

    def route(page: _Page) -> HTTPRouteHandler:
        @get(path)
        async def guarded(request: HttpRequest) -> Response[str] | Response[bytes]:
            if not (visitor := await sessions.visitor_of(request)):
                return await ask_for_key(request, sessions.address_of(request))
            if not visitor.may(Scope.ARCHIVE_READ):
                problem = f"Your key lacks the scope {Scope.ARCHIVE_READ}. Give another."
                return await ask_for_key(request, sessions.address_of(request), 403, problem)
            return await page(request, visitor)

        return guarded

    return route


@_for_readers(ARCHIVE)
async def records(request: HttpRequest, visitor: sessions.Visitor) -> Response[str]:
    """A filter that is refused stays in the form, to be put right."""
    try:
        page, problem = await api.listed(request), None
        is_full = len(page.items) == limit_of(query_of(request.scope))
    except ApiError as refusal:
        page, problem, is_full = api.RecordPage([], None), str(refusal), False
    return render(
        request,
        "archive/records.html",
        400 if problem else 200,
        visitor=visitor,
        records=page.items,
        cursor=page.next_cursor if is_full else None,
        problem=problem,
        filters={name: text for name in _FILTERS if (text := request.query_params.get(name))},
        outcomes=api.OUTCOMES,
        stats=await reading.stats(backend_of(request).database),
    )


@_for_readers(_RECORD)
async def record(request: HttpRequest, visitor: sessions.Visitor) -> Response[str]:
    found, body = await _with_body(request)
    return render(
        request,
        "archive/record.html",
        visitor=visitor,
        record=found,
        body=None if body is None else body[:SHOWN_BYTES].decode(errors="replace"),
        stored_bytes=len(body or b""),
        shown_bytes=SHOWN_BYTES,
        days=_days_to_offer(found, backend_of(request).settings.archive.retention_days),
        most_days=MAX_RETENTION_DAYS,
    )


@_for_readers(_RECORD + "/body")
async def download(request: HttpRequest, visitor: sessions.Visitor) -> Response[bytes]:
    """Never under its own type: a browser must not run what an upstream server sent as a page of this origin."""
    found, body = await _with_body(request)
    if body is None:
        raise ApiError(404, "No body arrived for this request.")
    headers = {"content-disposition": f'attachment; filename="{found.id}.bin"'}
    return Response(body, media_type="application/octet-stream", headers=headers)


@post(_RECORD + "/hold")
async def hold(request: HttpRequest) -> Response[str]:
    return await _retain(request, None)


@post(_RECORD + "/release")
async def release(request: HttpRequest) -> Response[str]:
    return await _retain(request, _DAYS)


async def _retain(request: HttpRequest, days: Parameter[int] | None) -> Response[str]:
    page = url(ARCHIVE, request.path_params["id"])
    if not (visitor := await sessions.visitor_of(request)):
        return await ask_for_key(request, page, 403, "You are not signed in, so nothing was changed.")
    form = await sessions.visitors_form(request, visitor)
    if not visitor.may(Scope.ADMIN_CONFIG):
        raise ApiError(403, f"Your key lacks the scope {Scope.ADMIN_CONFIG}, so nothing was changed.")
    await api.retain(request, visitor.key, from_path(request, api.ID), days.require(form) if days else None)
    return see_other(page)


async def _with_body(request: HttpRequest) -> tuple[Record, bytes | None]:
    return api.existing(await reading.record_with_body(backend_of(request).database, from_path(request, api.ID)))


def _days_to_offer(held: Record, usual: int) -> int:
    """Days count from collection, so after a long hold the usual number would hand the record to the next sweep."""
    age = (datetime.now(UTC) - held.collected_at).days
    return min(usual if age + 1 < usual else age + 1 + usual, MAX_RETENTION_DAYS)


HANDLERS = [records, record, download, hold, release]
