"""The back-off for clients whose sign-ins keep failing."""

import time
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

_FIRST, _LONGEST, _FORGOTTEN_AFTER = 1, 60, 300  # seconds
MOST_CLIENTS = 10_000


class _Strike(NamedTuple):
    at: float
    wait: float


class Strikes:
    """By client IP. Past `MOST_CLIENTS`, the one that failed longest ago is forgotten."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._last: OrderedDict[str, _Strike] = OrderedDict()

    def failed(self, client: str) -> float:
        """Returns the seconds left of a wait that this failure fell inside. If there is none, it starts the next."""
        now, wait = self._clock(), float(_FIRST)
        if last := self._last.get(client):
            if (left := last.at + last.wait - now) > 0:
                return left
            if now - last.at < _FORGOTTEN_AFTER:
                wait = min(2 * last.wait, _LONGEST)
        self._last[client] = _Strike(now, wait)
        self._last.move_to_end(client)
        if len(self._last) > MOST_CLIENTS:
            self._last.popitem(last=False)
        return 0

    def succeeded(self, client: str) -> None:
        self._last.pop(client, None)
