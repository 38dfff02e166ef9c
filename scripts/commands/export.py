from pathlib import Path
from typing import Literal

import click

from ledgerfold.scripts.commands.common import configured

_LEDGER = click.IntRange(1, 2**31 - 1)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--format", "form", type=click.Choice(["jsonl", "csv"]), help="Default: csv for FILE.csv, else jsonl.")
@click.option("--contract", help="Only this contract's events.")
@click.option("--symbol", help="Only events with this first topic.")
@click.option("--address", help="Only events that name this address.")
@click.option("--tx", help="Only the events of the transaction with this hash.")
@click.option("--from-ledger", type=_LEDGER, metavar="LEDGER", help="Default: the first that is covered.")
@click.option("--to-ledger", type=_LEDGER, metavar="LEDGER", help="Default: the last that is covered whole.")
@click.option("--overwrite", is_flag=True, help="Replace FILE and its manifest if they exist.")
def export(
    file: Path,
    form: Literal["jsonl", "csv"] | None,
    from_ledger: int | None,
    to_ledger: int | None,
    overwrite: bool,
    **filters: str | None,
) -> None:
    """Write logged events to a file, for an audit.

    Writes FILE and FILE.manifest.json, which holds the network, coverage, gaps and digest. Both are of one instant,
    so it is safe to run beside a worker. Check them anywhere with `ledgerfold verify FILE`.
    """
    if str(file) == "-":
        raise click.UsageError("An export is a file with a manifest beside it. Name the file.")
    with configured() as settings:
        from ledgerfold.api import parameters
        from ledgerfold.api.errors import ApiError
        from ledgerfold.indexer.feed import Filter
        from ledgerfold.schema.errors import LedgerfoldError
        from ledgerfold.scripts.exports import writing
        from ledgerfold.scripts.running import relax_collector, run_to_the_end

        rules = parameters.CONTRACT, parameters.SYMBOL, parameters.ADDRESS, parameters.TX
        try:
            contract, symbol, address, tx = (
                None if (text := filters[rule.name]) is None else rule.check(text) for rule in rules
            )
        except ApiError as refusal:
            raise LedgerfoldError(f"--{refusal}") from None
        wanted, chosen = (
            Filter(contract, symbol, address, tx),
            form or ("csv" if file.suffix.lower() == ".csv" else "jsonl"),
        )
        relax_collector()
        done = run_to_the_end(
            settings,
            "export",
            lambda database: writing.export(
                database, file, chosen, wanted, from_ledger, to_ledger, overwrite=overwrite
            ),
        )
        click.echo(f"Wrote {done.count:,} events of ledgers {done.from_ledger}-{done.to_ledger} to {file}.")
        click.echo(f"Digest: {done.digest}")
        for gap in done.gaps:
            click.echo(f"Ledgers {gap.from_ledger}-{gap.to_ledger} of {gap.watch} are a gap, and are missing from it.")
