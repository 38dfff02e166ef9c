from typing import TYPE_CHECKING

import click

from ledgerfold.scripts.commands.common import configured

if TYPE_CHECKING:
    from ledgerfold.schema.database import Database


@click.command()
@click.option(
    "--api-role",
    metavar="NAME",
    help="Grant this database role what the API needs, which is no write to a log or a read model. "
    "Later migrations and rebuilds keep the grants right.",
)
def migrate(api_role: str | None) -> None:
    """Bring the database's schema up to date."""
    with configured() as settings:
        from ledgerfold.schema.grants import add_api_role
        from ledgerfold.schema.migrate import migrate
        from ledgerfold.scripts.running import run_once

        async def apply(database: "Database") -> None:
            async with database.connection() as connection:
                for name in await migrate(connection):
                    click.echo(f"Applied {name}.")
                click.echo("The schema is up to date.")
                if api_role is not None:
                    await add_api_role(connection, api_role)
                    click.echo(f"The role {api_role} may serve the API, and cannot write to a log or a read model.")

        run_once(settings, "migrate", apply, upgrade=False)
