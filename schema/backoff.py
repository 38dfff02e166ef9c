"""Waiting between attempts."""

import asyncio
import random


class Backoff:
    """Doubles with each failure in a row. The jitter keeps copies that failed together from retrying together."""

    def __init__(self, longest: float, first: float = 0.2) -> None:
        self._first, self._longest = min(first, longest), longest
        self._next = self._first

    def reset(self) -> None:
        self._next = self._first

    def delay(self, at_least: float = 0) -> float:
        delay, self._next = self._next, min(self._next * 2, self._longest)
        return at_least + random.uniform(delay / 2, delay)

    async def wait(self, at_least: float = 0) -> None:
        await asyncio.sleep(self.delay(at_least))
