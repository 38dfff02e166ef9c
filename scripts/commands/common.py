"""What commands share."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from ledgerfold.scripts.settings import Settings

watch_option = click.option(
    "--watch",
    multiple=True,
    metavar="CONTRACT[=PROJECTION]",
    help="A contract id, or `all`, to log; with `=token` or `=dao`, to fold as well. Repeatable. "
    "Default: ledgerfold.toml, or else what was watched last.",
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
