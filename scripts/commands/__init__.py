"""One module for each command. Each imports what it needs when it runs, so that `--help` answers at once."""

import click

from ledgerfold.scripts.commands import (
    api,
    archive,
    backfill,
    demo,
    embedded,
    export,
    gap,
    import_ourdao,
    init,
    migrate,
    reindex,
    reorg,
    replay_failed,
    risk,
    run,
    status,
    verify,
    worker,
)


class _Discreet(click.Group):
    """Click repeats an argument that it refuses, which may be a secret key pasted in place of a contract id."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.UsageError as mistake:
            from ledgerfold.scripts.forms import conceal_secret_keys

            if (concealed := conceal_secret_keys(mistake.format_message())) == mistake.format_message():
                raise
            raise click.UsageError(concealed, mistake.ctx) from None


@click.group(
    cls=_Discreet,
    commands=[
        demo.demo,
        init.init,
        run.run,
        worker.worker,
        api.api,
        status.status,
        migrate.migrate,
        embedded.embedded,
        reindex.reindex,
        replay_failed.replay_failed,
        import_ourdao.import_ourdao,
        backfill.backfill,
        gap.gap,
        reorg.reorg,
        archive.archive,
        risk.risk,
        export.export,
        verify.verify,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Settings come from the environment, then from .env in the working directory. To start: ledgerfold demo",
)
@click.version_option(package_name="ledgerfold")
def ledgerfold() -> None:
    """An event-sourced indexer for Stellar contracts."""
