import click

from ledgerfold.scripts.commands.common import configured


@click.command()
@click.argument("name", required=False)
def reindex(name: str | None) -> None:
    """Rebuild read models from the log.

    Rebuilds the projection NAME, or each that is watched. It makes no RPC call. Readers see the old tables until the
    new ones are whole, so it is safe to run beside a worker, and to interrupt.
    """
    with configured() as settings:
        from ledgerfold.indexer.coverage import read_coverage
        from ledgerfold.readmodel.deployments import undeclared
        from ledgerfold.schema.database import Database
        from ledgerfold.schema.errors import LedgerfoldError
        from ledgerfold.scripts.rebuilding import rebuild_watched
        from ledgerfold.scripts.running import relax_collector, run_once
        from ledgerfold.scripts.watches import PROJECTIONS, projection_named

        chosen = list(PROJECTIONS.values()) if name is None else [projection_named(name, "`reindex`")]

        async def rebuild(database: Database) -> bool:
            if name is None and (missing := undeclared(await read_coverage(database), PROJECTIONS)):
                raise LedgerfoldError("\n".join(missing.values()))
            return await rebuild_watched(database, chosen)

        relax_collector()
        if not run_once(settings, "reindex", rebuild):
            advice = f"Index a contract first, as in `ledgerfold run --watch C…={chosen[0].name}`."
            if name is not None:
                raise LedgerfoldError(f"No contract is watched with the projection {name!r}. {advice}")
            click.echo(f"There is nothing to rebuild. {advice}")
