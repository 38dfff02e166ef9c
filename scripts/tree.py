"""Roles in processes of their own, which live and end together."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Generic, NoReturn, TypeVar, cast

from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts import stopping
from ledgerfold.scripts.failures import FAILED, reported

T = TypeVar("T")

_PATIENCE_SECONDS = stopping.GRACE_SECONDS - 2  # which leaves time to stop an embedded database


class Tree:
    """The parent has no thread and no event loop, so it is safe to fork. Each role loads what it alone needs."""

    def __init__(self) -> None:
        self._children: list[BaseProcess] = []

    def __enter__(self) -> "Tree":
        stopping.unwind_on_signal()
        return self

    def __exit__(self, *exception: object) -> None:
        stopping.carry_on()
        for child in self._children:
            child.terminate()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for child in self._children:
            child.join(deadline - time.monotonic())
            child.kill()
            child.join()

    def start(self, name: str, role: Callable[[], object]) -> BaseProcess:
        child = multiprocessing.get_context("fork").Process(target=_play, args=[role], name=name)
        with stopping.signals_held():  # until the child is on our list, and has handlers of its own
            child.start()
            self._children.append(child)
        return child

    def stop(self, child: BaseProcess) -> None:
        """Ends one, and the rest go on."""
        child.terminate()
        child.join(_PATIENCE_SECONDS)
        child.kill()
        child.join()
        self._children.remove(child)

    def wait_for(self, condition: Callable[[], object]) -> None:
        while not condition():
            if wait([child.sentinel for child in self._children], timeout=0.05):
                self.wait()

    def wait(self) -> NoReturn:
        """No role ends by itself, so the first that does is a failure."""
        ended = wait([child.sentinel for child in self._children])
        child = next(child for child in self._children if child.sentinel in ended)
        child.join()
        code = child.exitcode or 0
        if code == FAILED:
            sys.exit(FAILED)
        how = f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
        raise LedgerfoldError(f"The {child.name}'s process {how}, so the rest has stopped too. It is safe to restart.")


class Announcement(Generic[T]):
    """One value from a child to its parent."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._reading, self._writing = multiprocessing.Pipe(duplex=False)

    def make(self, value: T) -> None:
        self._writing.send(value)

    def hear(self) -> T:
        self._tree.wait_for(self._reading.poll)
        return cast(T, self._reading.recv())


def _play(role: Callable[[], object]) -> None:
    stopping.exit_on_signal()
    threading.Thread(target=_follow_parent, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, stopping.SIGNALS)
    with reported():
        role()


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
