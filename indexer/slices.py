"""Sharing one thread between work that needs the processor and work that keeps Postgres fed."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

T = TypeVar("T")

_TURNS = 4  # of the event loop: what it takes for a ready socket to wake its task, and that task to send again


async def in_slices(items: Sequence[T], size: int = 500) -> AsyncIterator[Sequence[T]]:
    """Lets other tasks run between slices, so that no socket waits for more than a few milliseconds."""
    for start in range(0, len(items), size):
        yield items[start : start + size]
        for _ in range(_TURNS):
            await asyncio.sleep(0)
