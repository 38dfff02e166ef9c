"""Sharing one thread between work that needs the processor and work that keeps Postgres fed."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

T = TypeVar("T")


async def in_slices(items: Sequence[T], size: int = 500) -> AsyncIterator[Sequence[T]]:
    """Lets other tasks run between slices, so that no socket waits for more than a few milliseconds."""
    for start in range(0, len(items), size):
        yield items[start : start + size]
        await asyncio.sleep(0)
