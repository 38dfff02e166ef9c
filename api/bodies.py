"""Encoded responses, kept for as long as a fresh reading of the revisions shows that they are still right.

A route asks for this where it is declared, as in `@get("/api/loans", kept=Kept.UNTIL_REVISION)`. A `Router` can ask
for all of its routes with `opt={"kept": ...}`, and one of them declines with `kept=None`.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from typing import TypeAlias

import psycopg
from msgspec import Struct

from ledgerfold.api.asgi import Message, Whole, header
from ledgerfold.api.streams import Streams
from ledgerfold.readmodel.state import States

_OVERHEAD = 1500  # bytes that an entry takes beside its URL and its body
_LARGEST_SHARE = 256  # no entry takes more than one part in this many, so that paging the log evicts nothing

Key: TypeAlias = tuple[bytes, bytes, bytes | None]  # the path, the query and the coding


class Kept(Enum):
    """For a route whose answer to a request without `Authorization` is the same whoever asks."""

    UNTIL_REVISION = auto()  # it shows only the log, read models and user state
    UNTIL_COMMIT = auto()  # it may show any table, the count of streams or the time; so also for at most a second


class _Entry(Struct, gc=False):
    kept: Kept
    stamp: object
    response: Whole
    size: int


class Bodies:
    """Bounded in bytes. The entry that was used longest ago goes first."""

    def __init__(self, states: States, streams: Streams, capacity: int) -> None:
        self._states, self._streams, self._capacity = states, streams, capacity
        self._entries: OrderedDict[Key, _Entry] = OrderedDict()
        self._rendering: dict[tuple[Key, object], list[asyncio.Future[Whole | None]]] = {}
        self.size = 0

    def how_kept(self, key: Key) -> Kept | None:
        entry = self._entries.get(key)
        return entry.kept if entry else None

    async def get(
        self, key: Key, kept: Kept, scope: Message, render: Callable[[], Awaitable[Whole | None]]
    ) -> Whole | None:
        """The reading began after this request arrived, so its stamp reflects every commit before that.

        A response is rendered after its stamp is taken, so it is at least that new, and serves all with that stamp.
        """
        try:
            scope["reading"] = await self._states.fresh()
        except (psycopg.Error, TimeoutError) as error:
            scope["reading"] = error  # the route decides what a lost database means, and need not wait for it again
            return await render()
        stamp = self._stamp(kept)
        if (entry := self._entries.get(key)) and entry.stamp == stamp:
            self._entries.move_to_end(key)
            return entry.response
        if (waiting := self._rendering.get((key, stamp))) is not None:
            waiting.append(shared := asyncio.get_running_loop().create_future())
            return await shared or await render()  # a refusal may have been meant for the other caller alone
        waiting = self._rendering[key, stamp] = []
        found = None
        try:
            response = await render()
            if response and response.status == 200 and not header(response.headers, b"x-data-stale"):
                self._keep(key, kept, stamp, found := response)
            return response
        finally:
            del self._rendering[key, stamp]
            for shared in waiting:
                if not shared.done():
                    shared.set_result(found)

    def _stamp(self, kept: Kept) -> object:
        if kept is Kept.UNTIL_REVISION:
            return self._states.revisions_seen
        return self._states.commits_seen, self._streams.open, int(time.monotonic())

    def _keep(self, key: Key, kept: Kept, stamp: object, response: Whole) -> None:
        size = _OVERHEAD + len(key[0]) + len(key[1]) + len(response.body)
        if size * _LARGEST_SHARE > self._capacity or stamp != self._stamp(kept):
            return
        if replaced := self._entries.pop(key, None):
            self.size -= replaced.size
        self._entries[key] = _Entry(kept, stamp, response, size)
        self.size += size
        while self.size > self._capacity:
            self.size -= self._entries.popitem(last=False)[1].size
