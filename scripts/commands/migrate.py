from typing import TYPE_CHECKING

import click

from ledgerfold.scripts.commands.common import configured

if TYPE_CHECKING:
    from ledgerfold.schema.database import Database


@click.command()
def migrate() -> None:
    """Bring the database's schema up to date."""
    with configured() as settings:
        from ledgerfold.schema.migrate import migrate
        from ledgerfold.scripts.running import run_once

        async def apply(database: "Database") -> list[str]:
            async with database.connection() as connection:
                return await migrate(connection)

        for name in run_once(settings, "migrate", apply, upgrade=False):
            click.echo(f"Applied {name}.")
        click.echo("The schema is up to date.")
