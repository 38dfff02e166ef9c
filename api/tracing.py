"""A span for each request. It names the route and never the path, the query or a header, which may be private."""

from collections.abc import Awaitable
from contextlib import suppress
from http import HTTPMethod

from litestar import Litestar
from litestar.exceptions import HTTPException
from litestar.utils import normalize_path
from opentelemetry import propagate
from opentelemetry.trace import SpanKind, StatusCode, Tracer, use_span

from ledgerfold.api.asgi import App, Message, Receive, Send, header
from ledgerfold.api.rates import PROBES


class Tracing:
    """Outside every other layer, so that it sees cached answers and refusals too."""

    def __init__(self, app: App, routes: Litestar, tracer: Tracer) -> None:
        self._app, self._tracer, self._route_of = app, tracer, routes.asgi_router.handle_routing

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["path"].removeprefix("/frontend") in PROBES:
            return await self._app(scope, receive, send)
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "_OTHER"
        name, attributes = "HTTP" if method == "_OTHER" else method, {"http.request.method": method}
        with suppress(HTTPException):
            route = self._route_of(path=normalize_path(scope["path"]), method="GET" if method == "HEAD" else method)[4]
            name, attributes["http.route"] = f"{method} {route}", route
        caller = propagate.extract({key.decode("latin-1"): value.decode("latin-1") for key, value in scope["headers"]})
        span = self._tracer.start_span(name, caller, SpanKind.SERVER, attributes)

        def send_noting(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                status, headers = message["status"], message["headers"]
                correlation_id = (header(headers, b"x-correlation-id") or b"").decode()
                span.set_attributes({"http.response.status_code": status, "ledgerfold.correlation_id": correlation_id})
                if status >= 500:
                    span.set_status(StatusCode.ERROR)
                    span.set_attribute("error.type", str(status))
                if header(headers, b"content-type") == b"text/event-stream":  # which may stay open for days
                    span.end()
            return send(message)

        try:
            with use_span(span):
                return await self._app(scope, receive, send_noting)
        finally:
            if span.is_recording():
                span.end()
