"""What commands share."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.decorators import FC

    from ledgerfold.scripts.settings import Settings


def watch_option(effect: str = "It replaces the list of what is watched.") -> "Callable[[FC], FC]":
    return click.option(
        "--watch",
        multiple=True,
        metavar="CONTRACT[=PROJECTION]",
        help="A contract id, or `all`, to log. Add `=token`, `=dao` or a projection of yours to fold it too. "
        f"Repeatable. {effect} Default: ledgerfold.toml, or else what was watched last.",
    )


@contextmanager
def configured(only: Collection[str] | None = None) -> Iterator["Settings"]:
    """Yields the settings, with the log set up. A failure inside ends the command with its message."""
    from ledgerfold.scripts import failures, logs, traces, unused
    from ledgerfold.scripts.settings import load_settings

    logs.configure()
    with failures.reported():
        unused.refuse_mistyped(only)
        settings = load_settings(only)
        logs.configure(settings.log_level, settings.redact)
        if only is None:
            unused.log_unused()
        if settings.otel_enabled:
            traces.enable()
        yield settings
