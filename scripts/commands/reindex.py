import time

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
        from ledgerfold.indexer.log import Log
        from ledgerfold.readmodel import builds, rebuild
        from ledgerfold.schema.database import Database
        from ledgerfold.schema.errors import LedgerfoldError
        from ledgerfold.scripts.progress import showing_rebuild
        from ledgerfold.scripts.running import relax_collector, run_once
        from ledgerfold.scripts.watches import PROJECTIONS, projection_named

        chosen = list(PROJECTIONS.values()) if name is None else [projection_named(name, "The command")]

        async def rebuild_chosen(database: Database) -> None:
            coverage = await read_coverage(database)
            watched = [each for each in chosen if builds.deployments(coverage, each.name)]
            if not watched:
                advice = f"Index a contract first, as in `ledgerfold run --watch C…={chosen[0].name}`."
                if name is not None:
                    raise LedgerfoldError(f"No contract is watched with the projection {name!r}. {advice}")
                click.echo(f"There is nothing to rebuild. {advice}")
            for projection in watched:
                began = time.monotonic()
                with showing_rebuild(projection.name) as show:
                    done = await rebuild.reindex(Log(database), projection, show)
                click.echo(
                    f"Rebuilt {projection.name} from {done.events:,} events in {time.monotonic() - began:.1f} s; "
                    f"{done.quarantined:,} quarantined."
                )

        relax_collector()
        run_once(settings, "reindex", rebuild_chosen)
