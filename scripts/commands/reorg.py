import click

from ledgerfold.scripts.commands.common import configured


@click.group()
def reorg() -> None:
    """Act on a halt for a changed chain."""


@reorg.command()
def clear() -> None:
    """Dismiss a halt that was a false alarm.

    If the RPC's chain still differs from the log, indexing halts again.
    """
    with configured() as settings:
        from ledgerfold.indexer.continuity import clear_halts
        from ledgerfold.scripts.running import run_once

        cleared = run_once(settings, "reorg", clear_halts)
        click.echo(
            "Cleared the halt. A worker checks the chain again before it goes on." if cleared else "There is no halt."
        )
