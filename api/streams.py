"""Server-sent events: the caps, the heartbeat, and each stream's end.

Nothing is queued for a client. Its frames are pulled from a generator as fast as its socket takes them,
so a slow one holds a chunk or two, and delays nobody.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import NoReturn

from ledgerfold.api.asgi import App, Message, Receive, Send
from ledgerfold.api.errors import ApiError
from ledgerfold.api.settings import ApiSettings
from ledgerfold.schema.tasks import first_of

HEARTBEAT_EVERY = 30.0

_HEADERS = [(b"content-type", b"text/event-stream"), (b"connection", b"keep-alive"), (b"x-accel-buffering", b"no")]


class Streams:
    def __init__(self, settings: ApiSettings) -> None:
        self._settings = settings
        self._open_by: Counter[str] = Counter()
        self.open = 0
        self.opened = 0
        self.frames_sent = Counter(notification=0, heartbeat=0, resync=0)  # on the change stream
        self.beats = 0  # a stream that wakes to find this changed sends its heartbeat
        self._next = asyncio.Event()
        self._closing = asyncio.Event()

    def upcoming(self) -> asyncio.Event:
        """Set at the next revision or beat. Take it before looking at the state, and wait on it after."""
        return self._next

    def wake(self) -> None:
        fired, self._next = self._next, asyncio.Event()
        fired.set()

    async def beat(self) -> NoReturn:
        """A silent client is dropped within the idle timeout: half until a beat, and half for taking it."""
        while True:
            await asyncio.sleep(min(HEARTBEAT_EVERY, self._settings.stream_idle_timeout / 2))
            self.beats += 1
            self.wake()

    def close(self) -> None:
        self._closing.set()

    def response(self, frames: AsyncGenerator[bytes, None]) -> App:
        async def stream(scope: Message, receive: Receive, send: Send) -> None:
            with self._place_for(scope["client_network"]):
                await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
                await first_of(_pump(frames, send), _until_gone(receive), self._closing.wait())
                await send({"type": "http.response.body", "body": b""})

        return stream

    @contextmanager
    def _place_for(self, client: str) -> Iterator[None]:
        if self.open >= (most := self._settings.max_streams):
            raise self._refusal("This server has as many open streams as it allows.", maxConnections=most)
        if self._open_by[client] >= (most := self._settings.max_streams_per_ip):
            raise self._refusal("Your address has as many open streams as it may.", maxConnectionsPerIp=most)
        self.open += 1
        self.opened += 1
        self._open_by[client] += 1
        try:
            yield
        finally:
            self.open -= 1
            self._open_by[client] -= 1
            if not self._open_by[client]:
                del self._open_by[client]

    def _refusal(self, message: str, **cap: int) -> ApiError:
        headers = {"retry-after": str(self._settings.stream_retry_after)}
        return ApiError(503, message, headers=headers, details={"connectedStreams": self.open, **cap})


async def _pump(frames: AsyncGenerator[bytes, None], send: Send) -> None:
    async with aclosing(frames):
        async for chunk in frames:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
