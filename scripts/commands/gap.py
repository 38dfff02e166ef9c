import click

from ledgerfold.scripts.commands.common import configured


@click.group()
def gap() -> None:
    """Act on ledgers that the RPC no longer has."""


@gap.command()
@click.argument("contract", required=False)
def accept(contract: str | None) -> None:
    """Go on without the missing ledgers.

    Accepts the gap of CONTRACT, or of every contract that is stopped at one. It stays on record, and in the status.
    """
    with configured() as settings:
        from ledgerfold.indexer.watchlist import accept_gaps
        from ledgerfold.scripts.running import run_once
        from ledgerfold.scripts.watches import TARGET

        target = None if contract is None else TARGET.read("CONTRACT", contract)
        accepted = run_once(settings, "gap", lambda database: accept_gaps(database, target))
        for each, span in accepted:
            click.echo(f"Accepted the gap of {each} at ledgers {span.first_ledger}-{span.last_ledger}.")
        if not accepted:
            click.echo(f"There is no gap to accept{f' for {target}' if target else ''}.")
