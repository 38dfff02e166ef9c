"""A simulator in a process of its own, so that it shares no interpreter with what is being measured."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from operator import attrgetter
from typing import Any, Self, TypeVar

from ledgerfold.indexer.simulator.chain import Chain
from ledgerfold.indexer.simulator.server import Simulator

Result = TypeVar("Result")

_served: Simulator  # set in the child only


class SimulatorProcess:
    """Serves the chain that `build()` returns, with the options of `Simulator`.

    Functions cross to the child by pickle, so they must be importable: no lambdas.
    """

    def __init__(self, build: Callable[[], Chain], **options: Any) -> None:
        self._build, self._options = build, options

    def __enter__(self) -> Self:
        """Returns once the chain is built and served."""
        self._child = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent)
        try:
            self.pid = self._child.submit(_start, self._build, self._options).result()
            self.url: str = self.call(attrgetter("url"))
        except BaseException:
            self._child.shutdown()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._child.shutdown()

    def call(self, function: Callable[[Simulator], Result]) -> Result:
        """Run `function(simulator)` in the child, to read its counters or to change its chain."""
        return self._child.submit(_call, function).result()


def _follow_parent() -> None:
    """An executor's child would outlive a killed parent, and keep the whole chain in memory."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _start(build: Callable[[], Chain], options: dict[str, Any]) -> int:
    global _served
    _served = Simulator(build(), **options).__enter__()
    return os.getpid()


def _call(function: Callable[[Simulator], Result]) -> Result:
    return function(_served)
