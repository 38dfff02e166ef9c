"""Server-sent events: the cap, the heartbeat, and each stream's end.

Nothing is queued for a client. Its frames are pulled from a generator as fast as its socket takes them,
so a slow one holds a chunk or two, and delays nobody.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NoReturn

from ledgerfold.api.errors import ApiError
from ledgerfold.api.policy import App, Message, Receive, Send
from ledgerfold.schema.tasks import first_of

HEARTBEAT_EVERY = 15.0

_HEADERS = [(b"content-type", b"text/event-stream"), (b"connection", b"keep-alive"), (b"x-accel-buffering", b"no")]


class Streams:
    def __init__(self, most: int) -> None:
        self._most = most
        self.open = 0
        self.opened = 0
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
        while True:
            await asyncio.sleep(HEARTBEAT_EVERY)
            self.beats += 1
            self.wake()

    def close(self) -> None:
        self._closing.set()

    def response(self, frames: AsyncGenerator[bytes, None]) -> App:
        async def stream(scope: Message, receive: Receive, send: Send) -> None:
            if self.open >= self._most:
                raise ApiError(
                    503,
                    "This server has as many open streams as it allows.",
                    headers={"retry-after": "30"},
                    details={"connectedStreams": self.open, "maxConnections": self._most},
                )
            self.open += 1
            self.opened += 1
            try:
                await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
                await first_of(_pump(frames, send), _until_gone(receive), self._closing.wait())
                await send({"type": "http.response.body", "body": b""})
            finally:
                self.open -= 1

        return stream


async def _pump(frames: AsyncGenerator[bytes, None], send: Send) -> None:
    async with aclosing(frames):
        async for chunk in frames:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
