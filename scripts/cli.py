"""The `ledgerfold` command."""

from ledgerfold.scripts import stopping


def main() -> None:
    stopping.exit_on_signal()  # before any slow import, so that no moment is left without it

    from ledgerfold.scripts.commands import ledgerfold

    try:
        ledgerfold()
    finally:
        stopping.ignore_signals()
