import click

from ledgerfold.scripts.commands.common import configured


@click.group()
def archive() -> None:
    """Act on the archive of upstream replies."""


@archive.command()
def prune() -> None:
    """Delete expired replies now.

    A worker does the same each day at 02:30 UTC. A reply under a legal hold is never deleted.
    """
    with configured() as settings:
        from ledgerfold.indexer.archive import retention
        from ledgerfold.scripts.running import run_once

        batch = settings.external_source_archive_prune_batch
        deleted = run_once(settings, "archive", lambda database: retention.prune(database, batch))
        click.echo(f"Expired replies deleted: {deleted:,}.")
