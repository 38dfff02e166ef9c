"""Stretches of the log as stream frames."""

import asyncio
from typing import NamedTuple

import msgspec

from ledgerfold.api.items import item_of
from ledgerfold.indexer.coverage import Span
from ledgerfold.indexer.feed import Feed, Filter
from ledgerfold.indexer.stellar.position import Position

MOST_EVENTS = 250
_MOST_BYTES = 256 * 1024
_CONCURRENT_QUERIES = 4  # streams leave the rest of the pool to requests


class Chunk(NamedTuple):
    frames: bytes
    through: Position
    next_limit: int  # lower among large events, so that few are fetched only to be cut off


def id_line(position: Position, rewrites: int) -> bytes:
    return f"id: {position}.{rewrites}\n".encode()


class Chunks:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._turn = asyncio.Semaphore(_CONCURRENT_QUERIES)

    async def get(self, wanted: Filter, span: Span, rewrites: int, limit: int) -> Chunk:
        async with self._turn:
            events, window = await self._feed.search(wanted, span, limit)
        frames = bytearray()
        for count, event in enumerate(events, 1):
            frames += b"%bdata: %b\n\n" % (id_line(event.id, rewrites), msgspec.json.encode(item_of(event)))
            if count == limit or len(frames) >= _MOST_BYTES:
                return Chunk(bytes(frames), event.id, min(2 * count, MOST_EVENTS))
        return Chunk(bytes(frames), window.through, MOST_EVENTS)
