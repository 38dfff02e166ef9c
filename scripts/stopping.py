"""What SIGTERM and Ctrl-C do. They always end in exit code 0; how depends on what there is to tidy."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SIGNALS = (signal.SIGINT, signal.SIGTERM)
GRACE_SECONDS = 7


def exit_on_signal() -> None:
    """For while nothing needs tidying. An exception raised in the middle of an import could be swallowed."""
    on_signal(_leave)


def unwind_on_signal() -> None:
    on_signal(sys.exit)


def carry_on() -> None:
    """For while it is tidying already."""
    on_signal(lambda: None)


def leave_ctrl_c_to_child() -> None:
    """In psql it only cancels a query. Unlike SIG_IGN, a handler is not inherited."""
    signal.signal(signal.SIGINT, lambda *_: None)


def on_signal(stop: Callable[[], object]) -> None:
    """Calls `stop` once. If tidying then hangs, as on a frozen database, we leave: every write is a transaction."""

    def handle(*_: object) -> None:
        _set_handler(lambda *_: None)  # with SIG_IGN, Python would complain of a second signal that is already due
        signal.signal(signal.SIGALRM, _leave)
        signal.alarm(signal.alarm(0) or GRACE_SECONDS)
        stop()

    _set_handler(handle)


def ignore_signals() -> None:
    """Unlike a handler of ours, this lasts through the interpreter's shutdown."""
    with signals_held():
        _set_handler(signal.SIG_IGN)


@contextmanager
def signals_held() -> Iterator[None]:
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)


def _set_handler(handler: Callable[..., None] | signal.Handlers) -> None:
    for each in SIGNALS:
        signal.signal(each, handler)


def _leave(*_: object) -> None:
    os._exit(0)
