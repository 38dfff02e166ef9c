"""When to ask a node for more, once caught up: not while no ledger is due, and twice as often while one is."""

from collections import deque
from itertools import pairwise
from statistics import median

_LONGEST_REST = 4  # intervals. It bounds the delay of a ledger that comes early


class Pace:
    """From one ledger to the next it asks no more often than once an interval, on average. Times are in seconds."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._tips: deque[tuple[int, float]] = deque(maxlen=6)  # each new tip, and when it was first seen

    def saw(self, tip: int, now: float) -> None:
        if not self._tips or tip > self._tips[-1][0]:
            self._tips.append((tip, now))

    def poll_after(self, last_poll: float) -> float:
        interval, half = self._interval, self._interval / 2
        periods = [(now - then) / (tip - before) for (before, then), (tip, now) in pairwise(self._tips)]
        if not periods:
            return last_poll + interval
        seen_at, rest = self._tips[-1][1], min(median(periods) - interval, _LONGEST_REST * interval)
        saved = rest - interval  # each quick poll spends half an interval of this
        is_due = 0 <= last_poll + half - (seen_at + rest) <= saved
        return max(seen_at + rest, last_poll + (half if is_due else interval))
