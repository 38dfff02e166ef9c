"""How a route's answer travels: under its cache policy, compressed, and kept. A stream passes as it is."""

import asyncio
import gzip
import re
from collections.abc import Callable
from functools import lru_cache, partial

import brotli  # type: ignore[import-untyped]
from litestar import Litestar
from litestar.utils import normalize_path

from ledgerfold.api.asgi import App, Message, Receive, Send, Whole, header, respond
from ledgerfold.api.bodies import Bodies, Kept
from ledgerfold.api.caching import apply_policy, unless_held

_WORTH_COMPRESSING = 1024
_WORTH_A_THREAD = 100_000  # bytes that take about a millisecond
_CODINGS: dict[bytes, Callable[[bytes], bytes]] = {
    b"br": partial(brotli.compress, quality=4),
    b"gzip": partial(gzip.compress, compresslevel=4, mtime=0),
}
_ACCEPTED = re.compile(rb"([a-z*-]+)\s*(?:;\s*q=([01](?:\.[0-9]*)?))?")


class Delivery:
    def __init__(self, routes: Litestar, bodies: Bodies) -> None:
        self._routes: App = routes
        self._route_of, self._bodies = routes.asgi_router.handle_routing, bodies

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        fields = scope["fields"]
        coding = _coding(fields.get(b"accept-encoding", b""))
        key, render = (
            (scope["raw_path"], scope["query_string"], coding),
            partial(self._render, scope, receive, send, coding),
        )
        # What a signed request is told is its own, so it is neither kept nor answered with what is.
        is_open = scope["method"] == "GET" and b"authorization" not in fields
        if is_open and (kept := self._bodies.how_kept(key) or self._declared(scope)):
            response = await self._bodies.get(key, kept, scope, render)
        else:
            response = await render()
        if response:
            if held := fields.get(b"if-none-match"):
                response = unless_held(response, held)
            await respond(send, response.status, response.headers, response.body)

    def _declared(self, scope: Message) -> Kept | None:
        # Named as the router names them, so that it finds this answer in its own cache.
        handler = self._route_of(path=normalize_path(scope["path"]), method="GET")[1]
        return handler.opt.get("kept")

    async def _render(self, scope: Message, receive: Receive, send: Send, coding: bytes | None) -> Whole | None:
        """Gives None for a stream, which has been sent by then."""
        held: list[Message] = []

        async def hold(message: Message) -> None:
            if held or ("status" in message and header(message["headers"], b"content-type") != b"text/event-stream"):
                held.append(message)
            else:
                await send(message)

        await self._routes(scope, receive, hold)
        if not held:
            return None
        status, headers, body = held[0]["status"], dict(held[0]["headers"]), b"".join([m["body"] for m in held[1:]])
        apply_policy(scope, status, headers, body)
        if len(body) >= _WORTH_COMPRESSING:
            headers[b"vary"] = b"Accept-Encoding"
            if coding:
                compress = _CODINGS[coding]
                body = compress(body) if len(body) < _WORTH_A_THREAD else await asyncio.to_thread(compress, body)
                headers |= {b"content-encoding": coding, b"content-length": b"%d" % len(body)}
        return Whole(status, list(headers.items()), body)


@lru_cache(maxsize=64)
def _coding(accepted: bytes) -> bytes | None:
    """The one that the client likes best, and br where it likes both."""
    weights = {name: float(weight or 1) for name, weight in _ACCEPTED.findall(accepted.lower())}
    ours = {name: weights.get(name, weights.get(b"*", 0)) for name in _CODINGS}
    best = max(ours, key=ours.__getitem__)
    return best if ours[best] else None
