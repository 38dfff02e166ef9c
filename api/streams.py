"""Server-sent events: the caps, the heartbeat, and each stream's end."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from ledgerfold.api.asgi import App, Message, Receive, Send
from ledgerfold.api.audiences import Audiences, Step
from ledgerfold.api.errors import ApiError
from ledgerfold.api.settings import ApiSettings
from ledgerfold.schema.signals import Bell
from ledgerfold.schema.tasks import first_of

HEARTBEAT_EVERY = 30.0

_HEADERS = [(b"content-type", b"text/event-stream"), (b"connection", b"keep-alive"), (b"x-accel-buffering", b"no")]


class Streams(Bell):
    """It wakes at each revision, notice and beat."""

    def __init__(self, settings: ApiSettings) -> None:
        super().__init__()
        self._settings = settings
        self._open_by: Counter[str] = Counter()
        self.open = 0
        self.opened = 0
        self.frames_sent = Counter(notification=0, heartbeat=0, resync=0)  # on the change stream
        self.beats = 0  # a stream that wakes to find this changed sends its heartbeat
        self._audiences = Audiences(self.frames_sent)
        self._closing = asyncio.Event()

    async def beat(self) -> NoReturn:
        """A silent client is dropped within the idle timeout: half until a beat, and half for taking it."""
        while True:
            await asyncio.sleep(min(HEARTBEAT_EVERY, self._settings.stream_idle_timeout / 2))
            self.beats += 1
            self.wake()

    def close(self) -> None:
        self._closing.set()
        self.wake()

    @property
    def closing(self) -> bool:
        return self._closing.is_set()

    def response(self, opening: Step) -> App:
        async def stream(scope: Message, receive: Receive, send: Send) -> None:
            with self._slot_for(scope["client_network"]):
                await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
                following = self._audiences.follow(opening, scope["server_send"])
                await first_of(following, _until_gone(receive), self._closing.wait())
                await send({"type": "http.response.body", "body": b""})

        return stream

    @contextmanager
    def _slot_for(self, client: str) -> Iterator[None]:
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


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
