import click

from ledgerfold.scripts.commands.common import configured


@click.command()
def api() -> None:
    """Serve what is indexed, with no worker.

    It listens on HOST and PORT, and keeps no state, so any number of copies can share a database.
    """
    with configured() as settings:
        from ledgerfold.scripts.roles.api import play_api
        from ledgerfold.scripts.running import postgres

        with postgres(settings) as conninfo:
            play_api(settings, conninfo, settings.endpoint)
