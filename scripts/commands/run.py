from functools import partial

import click

from ledgerfold.scripts.commands.common import configured, watch_option


@click.command()
@watch_option()
@click.option(
    "--reload", is_flag=True, help="On each save in this folder, load the code again and rebuild what changed."
)
def run(watch: tuple[str, ...], reload: bool) -> None:
    """Index and serve: the worker and the API together.

    Each has its own process, so a catch-up never delays a read. If either ends, so does the other.
    """
    with configured() as settings:
        from ledgerfold.scripts.running import postgres
        from ledgerfold.scripts.serving import plan, serve

        if reload:
            from ledgerfold.scripts.reloading import keep_reloading

            with postgres(settings) as conninfo:
                keep_reloading(settings, conninfo, partial(plan, watch, settings))
        planned = plan(watch, settings)
        with postgres(settings) as conninfo:
            serve(settings, conninfo, planned)
