import sys

import click

from ledgerfold.scripts.commands.common import configured


@click.command("replay-failed")
@click.option("--id", "chosen", metavar="ID", help="One failure, by its row id or its event id. Default: all open.")
def replay_failed(chosen: str | None) -> None:
    """Fold quarantined events again.

    It rebuilds the projections concerned, so each event takes its place in chain order, and then says what became of
    each. It exits with 1 while any of them still fails.
    """
    with configured() as settings:
        from ledgerfold.scripts.failures import FAILED
        from ledgerfold.scripts.replaying import replay
        from ledgerfold.scripts.running import relax_collector, run_once

        relax_collector()
        if run_once(settings, "replay", lambda database: replay(database, chosen, click.echo)):
            sys.exit(FAILED)
