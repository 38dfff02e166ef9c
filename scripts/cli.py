"""The `ledgerfold` command."""

import gc
import io
import sys

from ledgerfold.scripts import stopping


def main() -> None:
    stopping.exit_on_signal()  # before any slow import, so that no moment is left without it
    gc.set_threshold(50_000)  # imports make little garbage, and looking for it delays the start

    from ledgerfold.scripts.commands import ledgerfold

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr does, where the locale is ASCII
    try:
        ledgerfold()
    finally:
        stopping.ignore_signals()
