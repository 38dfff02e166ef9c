from dataclasses import replace

import click

from ledgerfold.scripts.commands.common import configured, watch_option


@click.command()
@watch_option
def run(watch: tuple[str, ...]) -> None:
    """Index and serve: the worker and the API together.

    Each has its own process, so a catch-up never delays a read. If either ends, so does the other.
    """
    with configured() as settings:
        from ledgerfold.scripts.registry import registry_of
        from ledgerfold.scripts.roles import start_api, start_worker
        from ledgerfold.scripts.running import postgres
        from ledgerfold.scripts.tree import Tree
        from ledgerfold.scripts.watches import fold_settings, watch_list
        from ledgerfold.scripts.webhooks import configured_webhooks

        wanted = watch_list(watch, settings)
        folding, registry, webhooks = fold_settings(wanted), registry_of(settings), configured_webhooks()
        daos = tuple(contract for contract, names in wanted.items() if "dao" in names)
        with postgres(settings) as conninfo, Tree() as tree:
            start_worker(tree, settings, conninfo, wanted, folding, registry, webhooks)
            start_api(tree, replace(settings, contract_ids=daos, contract_id=None), conninfo, settings.endpoint)
            tree.wait()
