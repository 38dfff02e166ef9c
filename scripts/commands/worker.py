import click

from ledgerfold.scripts.commands.common import configured, watch_option


@click.command()
@watch_option()
def worker(watch: tuple[str, ...]) -> None:
    """Log events and fold them, with no API.

    Run any number of copies, with the same settings. They share the jobs, and take over those of one that ends.
    """
    with configured() as settings:
        from ledgerfold.scripts.registry import registry_of
        from ledgerfold.scripts.roles.worker import play_worker
        from ledgerfold.scripts.running import postgres
        from ledgerfold.scripts.watches import fold_settings, watch_list
        from ledgerfold.scripts.webhooks import configured_webhooks

        wanted = watch_list(watch, settings)
        folding, registry, webhooks = fold_settings(wanted), registry_of(settings), configured_webhooks()
        with postgres(settings) as conninfo:
            play_worker(settings, conninfo, wanted, folding, registry, webhooks)
