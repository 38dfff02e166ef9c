"""The form that asks for an API key, and the way out."""

from litestar import Response, get, post

from ledgerfold.api.backend import HttpRequest, backend_of
from ledgerfold.api.console import sessions
from ledgerfold.api.console.pages import render, see_other
from ledgerfold.api.keys import Key, find_key

ARCHIVE = "/admin/external-source-archive"


async def ask_for_key(
    request: HttpRequest, target: str, status: int = 200, problem: str | None = None
) -> Response[str]:
    """It leads to `target` once a key is given."""
    visitor = await sessions.visitor_of(request)
    return render(request, "archive/sign_in.html", status, target=target, problem=problem, visitor=visitor)


@get(sessions.SIGN_IN)
async def form(request: HttpRequest) -> Response[str]:
    return await ask_for_key(request, request.query_params.get("next", ARCHIVE))


@post(sessions.SIGN_IN)
async def sign_in(request: HttpRequest) -> Response[str]:
    fields = await sessions.own_form(request)
    target = sessions.own_path(fields.get("next", [""])[0]) or ARCHIVE
    if key := find_key(backend_of(request).settings.keys, fields.get("key", [""])[0].strip().encode()):
        return _with_session(request, key, target)
    return await ask_for_key(request, target, 403, "That is not one of this server's API_KEYS.")


@post(sessions.SIGN_OUT)
async def sign_out(request: HttpRequest) -> Response[str]:
    if not (visitor := await sessions.visitor_of(request)):
        return see_other(sessions.SIGN_IN)
    await sessions.visitors_form(request, visitor)
    await sessions.end_session(request, visitor)
    return _with_session(request, None, sessions.SIGN_IN)


def _with_session(request: HttpRequest, key: Key | None, target: str) -> Response[str]:
    response = see_other(target)
    response.set_header("set-cookie", sessions.session_cookie(request, key))
    return response


HANDLERS = [form, sign_in, sign_out]
