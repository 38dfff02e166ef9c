import click

from ledgerfold.scripts.commands.common import configured


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print what /api/v1/status answers.")
def status(as_json: bool) -> None:
    """Show where each contract and projection stands.

    It names each problem with its remedy, and changes nothing. It exits with 1 if it cannot read the database.
    """
    with configured() as settings:
        import msgspec

        from ledgerfold.readmodel.status import Status, read_status
        from ledgerfold.schema.database import Database
        from ledgerfold.schema.migrate import require_current
        from ledgerfold.scripts.failures import explanation
        from ledgerfold.scripts.running import run_once

        async def read(database: Database) -> Status:
            async with database.connection() as connection:
                await require_current(connection)
            return await read_status(database)

        try:
            found = run_once(settings, "status", read, upgrade=False)
        except Exception as error:
            if as_json and (reason := explanation(error)):
                click.echo(msgspec.json.encode({"error": reason}))
            raise
        if as_json:
            click.echo(msgspec.json.format(msgspec.json.encode(found)))
        else:
            from ledgerfold.scripts.report import print_report

            print_report(found)
