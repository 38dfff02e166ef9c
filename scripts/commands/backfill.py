import click

from ledgerfold.scripts.commands.common import configured, watch_option

_LEDGER = click.IntRange(1, 2**31 - 1)


@click.command()
@watch_option("It adds to what is watched, and drops nothing.")
@click.option("--from", "first", type=_LEDGER, metavar="LEDGER", help="The first ledger to fill.")
@click.option("--to", "last", type=_LEDGER, metavar="LEDGER", help="The last ledger to fill.")
@click.option(
    "--lake",
    metavar="LOCATION",
    help="A SEP-54 data lake: a folder, https://… or s3://…. Default: the archive node at SOROBAN_RPC_URL.",
)
def backfill(watch: tuple[str, ...], first: int | None, last: int | None, lake: str | None) -> None:
    """Fill in history from a data lake or an archive node.

    With no range, it fills the known gaps. It runs beside a worker, and carries on where it was interrupted.
    """
    if (first is None) != (last is None):
        raise click.UsageError("Give both --from and --to, or neither to fill the known gaps.")
    if first and last and first > last:
        raise click.UsageError(f"--from {first} is after --to {last}.")
    if lake is not None and not lake.strip():
        raise click.UsageError("--lake is empty. Give a folder, or an https:// or s3:// URL.")
    with configured() as settings:
        from ledgerfold.scripts import backfilling
        from ledgerfold.scripts.running import relax_collector, run_to_the_end
        from ledgerfold.scripts.watches import PROJECTIONS, fold_settings, watch_list

        named, ledgers = watch_list(watch, settings), range(first, last + 1) if first and last else None
        folding, known = fold_settings(watch_list((), settings) | named), list(PROJECTIONS.values())
        relax_collector()
        run_to_the_end(
            settings,
            "backfill",
            lambda database: backfilling.backfill(database, settings, lake, ledgers, named, folding, known),
        )
