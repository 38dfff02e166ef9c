"""What holds for every response: its headers, CORS, HEAD, the error envelope and the log line."""

import logging
import os
import time
from collections.abc import Awaitable, Iterator, Sequence

import structlog
from litestar.exceptions import NotFoundException

from ledgerfold.api.asgi import App, Headers, Message, Receive, Send, header, respond, starting_with
from ledgerfold.api.clients import client_of
from ledgerfold.api.dialects import OURS, Dialect, chooser
from ledgerfold.api.errors import ApiError, answer_to
from ledgerfold.api.settings import ApiSettings

JSON = "application/json; charset=utf-8"
_HTML = "text/html; charset=utf-8"

_ALWAYS: Headers = [
    (b"strict-transport-security", b"max-age=31536000; includeSubDomains"),
    (b"x-frame-options", b"DENY"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (
        b"content-security-policy",
        b"default-src 'self'; base-uri 'self'; script-src 'self'; form-action 'self'; script-src-attr 'none'; "
        b"object-src 'none'; frame-ancestors 'none'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        b"font-src 'self' data:",
    ),
    (b"vary", b"Origin"),
]
_EXPOSED = (
    b"access-control-expose-headers",
    b"X-Total-Count, x-correlation-id, X-Data-Stale, Retry-After, ETag, "
    b"x-ratelimit-limit, x-ratelimit-remaining, x-ratelimit-reset",
)


class Policy:
    """The outermost layer. A layer or a route inside it refuses a request by raising ApiError."""

    def __init__(self, app: App, settings: ApiSettings, dialects: Sequence[Dialect]) -> None:
        self._for_browsers = next((each for each in dialects if each.error_page), OURS)
        self._dialect_of = chooser(dialects)
        self._app, self._trusted_proxies = app, settings.trusted_proxies
        self._origins = {origin.encode() for origin in settings.cors_origins}
        self._ids, self._logger = _random_uuids(), structlog.get_logger().bind()
        self._logs_requests = self._logger.is_enabled_for(logging.INFO)
        if "*" in settings.cors_origins:
            self._logger.warning("Pages from any origin may read this API", action="cors")

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        began, correlation_id, method, path = time.perf_counter(), next(self._ids), scope["method"], scope["path"]
        scope["fields"] = fields = dict(reversed(scope["headers"]))  # the first header of each name
        added = [*_ALWAYS, (b"x-correlation-id", correlation_id.encode())]
        scope["dialect"] = dialect = self._dialect_of(path)
        if dialect.cors is not None:
            added += dialect.cors
        elif (origin := fields.get(b"origin")) and (origin in self._origins or b"*" in self._origins):
            added += [(b"access-control-allow-origin", origin), _EXPOSED]
        scope["client_ip"], scope["client_network"] = client_of(scope, self._trusted_proxies)
        scope["server_send"] = send  # for the frames of a stream, which no layer changes
        scope["response_headers"] = added  # what a layer adds here is sent with an error too
        status = None

        def send_with_headers(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status, own = message["status"], message["headers"]
                message["headers"] = [*own, *added]
                if not header(own, b"cache-control"):
                    message["headers"].append((b"cache-control", b"no-store"))
            return send(message)

        try:
            if dialect.methods and method not in dialect.methods:
                raise ApiError(405, "Method not allowed", headers={"allow": ", ".join(dialect.methods)})
            if method == "OPTIONS":
                await respond(send_with_headers, 204, list(dialect.preflight or _preflight(scope)))
            elif method == "HEAD":  # the server leaves out the body
                await self._app(scope | {"method": "GET"}, _gone_after_asking(), send_with_headers)
            else:
                await self._app(scope, receive, send_with_headers)
        except Exception as error:
            if isinstance(error, NotFoundException) and fields.get(b"accept", b"").startswith(b"text/html"):
                dialect = self._for_browsers  # someone has mistyped an address
            refusal, body = answer_to(error, correlation_id, dialect)
            if status is None:
                headers = {"content-type": _HTML if dialect.error_page else JSON, **refusal.headers}
                encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
                await respond(send_with_headers, refusal.status, encoded, body)
        if self._logs_requests:
            ms = round((time.perf_counter() - began) * 1000, 1)
            self._logger.info(
                "Answered", action="request", method=method, path=path, status=status, ms=ms, reqId=correlation_id
            )


def _random_uuids() -> Iterator[str]:
    """Of version 4. `str(uuid4())` would take a tenth of the time of a request that is answered from memory."""
    while True:
        digits = os.urandom(4096).hex()
        for at in range(0, len(digits), 32):
            d = digits[at : at + 30]
            yield f"{d[:8]}-{d[8:12]}-4{d[12:15]}-a{d[15:18]}-{d[18:]}"


def _preflight(scope: Message) -> Headers:
    if not header(scope["headers"], b"access-control-request-method"):
        raise NotFoundException
    headers = [(b"access-control-allow-methods", b"GET,HEAD,PUT,PATCH,POST,DELETE")]
    if requested := header(scope["headers"], b"access-control-request-headers"):
        headers += [(b"access-control-allow-headers", requested), (b"vary", b"Access-Control-Request-Headers")]
    return headers


def _gone_after_asking() -> Receive:
    """Ends a stream as soon as its headers are out."""

    async def gone() -> Message:
        return {"type": "http.disconnect"}

    return starting_with(b"", gone)
