"""How a route's answer travels: under its cache policy, and compressed. A stream passes as it is."""

import asyncio
import gzip
import re
from collections.abc import Callable
from functools import lru_cache, partial

import brotli  # type: ignore[import-untyped]

from ledgerfold.api.asgi import App, Message, Receive, Send, Whole, header, respond
from ledgerfold.api.caching import apply_policy

_WORTH_COMPRESSING = 1024
_WORTH_A_THREAD = 100_000  # bytes that take about a millisecond
_CODINGS: dict[bytes, Callable[[bytes], bytes]] = {
    b"br": partial(brotli.compress, quality=4),
    b"gzip": partial(gzip.compress, compresslevel=4, mtime=0),
}
_ACCEPTED = re.compile(rb"([a-z*-]+)\s*(?:;\s*q=([01](?:\.[0-9]*)?))?")


class Delivery:
    def __init__(self, app: App) -> None:
        self._app = app

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        held: Whole | None = None

        async def deliver(message: Message) -> None:
            nonlocal held
            if message["type"] == "http.response.start":
                headers = dict(message["headers"])
                if headers.get(b"content-type") != b"text/event-stream":
                    held = Whole(message["status"], headers, b"")
                    return
            if held is None:
                await send(message)
                return
            held.body += message["body"]
            if not message.get("more_body"):
                await _finish(scope, held)
                await respond(send, held.status, list(held.headers.items()), held.body)

        await self._app(scope, receive, deliver)


async def _finish(scope: Message, response: Whole) -> None:
    if len(response.body) >= _WORTH_COMPRESSING:
        response.headers[b"vary"] = b"Accept-Encoding"  # before the policy, because a 304 repeats it
    apply_policy(scope, response)
    body = response.body
    if len(body) >= _WORTH_COMPRESSING and (coding := _coding(header(scope["headers"], b"accept-encoding") or b"")):
        compress = _CODINGS[coding]
        response.body = compress(body) if len(body) < _WORTH_A_THREAD else await asyncio.to_thread(compress, body)
        response.headers |= {b"content-encoding": coding, b"content-length": b"%d" % len(response.body)}


@lru_cache(maxsize=64)
def _coding(accepted: bytes) -> bytes | None:
    """The one that the client likes best, and br where it likes both."""
    weights = {name: float(weight or 1) for name, weight in _ACCEPTED.findall(accepted.lower())}
    ours = {name: weights.get(name, weights.get(b"*", 0)) for name in _CODINGS}
    best = max(ours, key=ours.__getitem__)
    return best if ours[best] else None
