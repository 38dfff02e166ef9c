import click

from ledgerfold.scripts.commands.common import configured


@click.group()
def reorg() -> None:
    """Act on a halt for a changed chain."""


@reorg.command()
@click.option("--yes", is_flag=True, help="Do not ask first.")
def recover(yes: bool) -> None:
    """Follow the RPC's chain from the last event that it shares with the log.

    Later events are marked as orphaned, and stay readable. The read models are rebuilt, and workers resume.
    """
    with configured() as settings:
        from ledgerfold.scripts.recovering import recover_from_reorg

        recover_from_reorg(settings, ask=not yes)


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
