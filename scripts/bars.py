"""Progress bars, for a terminal."""

import sys
import time
from collections import deque

from rich.console import Console
from rich.control import Control
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column

from ledgerfold.scripts.logs import ERASE_BELOW, erase_bars

_RATE_SECONDS = 5


class Bars:
    """Unlike rich's live display, this leaves the cursor above the bars, so any process can log over them."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._progress = Progress(
            TextColumn("{task.description}", style="bold", markup=False),
            BarColumn(bar_width=16),
            TaskProgressColumn(),
            TimeRemainingColumn(compact=True),
            TextColumn("{task.fields[detail]}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
            console=self._console,
            speed_estimate_period=_RATE_SECONDS * 2,
            expand=True,
        )
        self._tasks: dict[str, TaskID] = {}

    def __enter__(self) -> "Bars":
        return self

    def __exit__(self, *exception: object) -> None:
        erase_bars()

    def set(self, name: str, done: int, total: int, detail: str) -> None:
        """Work that was done before the bar appeared does not count towards its ETA."""
        if name not in self._tasks:
            self._tasks[name] = self._progress.add_task(name, total=None, completed=done, detail=detail)
        self._progress.update(self._tasks[name], completed=done, total=total or None, detail=detail)

    def draw(self) -> None:
        with self._console.capture() as captured:
            self._console.print(self._progress)
        text = captured.get()
        back_up = Control.move(y=-text.count("\n"))
        sys.stderr.write(f"{ERASE_BELOW}{text}{back_up}")


class Rate:
    """Of a counter that starts at zero, over the last few seconds."""

    def __init__(self) -> None:
        self._readings = deque([(time.monotonic(), 0)])

    def describe(self, events: int) -> str:
        now = time.monotonic()
        while len(self._readings) > 1 and self._readings[1][0] < now - _RATE_SECONDS:
            self._readings.popleft()
        then, before = self._readings[0]
        self._readings.append((now, events))
        return f"{events:,} events, {max(0, events - before) / (now - then):,.0f}/s"
