import click

from ledgerfold.scripts.commands.common import configured, watch_option


@click.command()
@watch_option
def run(watch: tuple[str, ...]) -> None:
    """Index and serve: the worker and the API together.

    Each has its own process, so a catch-up never delays a read. If either ends, so does the other.
    """
    with configured() as settings:
        from ledgerfold.scripts.roles import start_api, start_worker
        from ledgerfold.scripts.running import postgres
        from ledgerfold.scripts.tree import Tree
        from ledgerfold.scripts.watches import watch_list

        wanted = watch_list(watch, settings)
        with postgres(settings) as conninfo, Tree() as tree:
            start_worker(tree, settings, conninfo, wanted)
            start_api(tree, settings, conninfo)
            tree.wait()
