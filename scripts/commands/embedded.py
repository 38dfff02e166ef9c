import click

from ledgerfold.scripts.commands.common import configured


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("program", type=click.Choice(["psql", "pg_dump", "pg_restore"]))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def embedded(program: str, arguments: tuple[str, ...]) -> None:
    """Run a PostgreSQL client on the embedded database.

    The server runs meanwhile, and the client is of its version. Nothing is migrated, so a new data folder stays empty
    for a restore. It exits with the client's code, or with 130 if it is interrupted.
    """
    with configured() as settings:
        import subprocess

        from ledgerfold.schema.embedded import default_folder
        from ledgerfold.schema.embedded.programs import programs_of
        from ledgerfold.schema.errors import LedgerfoldError
        from ledgerfold.scripts.running import postgres
        from ledgerfold.scripts.stopping import leave_ctrl_c_to_child

        if settings.conninfo is not None:
            raise LedgerfoldError(
                f"DATABASE_URL or a PG* variable names a server of your own. Run {program} itself on that, or unset it."
            )
        with postgres(settings) as conninfo:
            programs = programs_of((settings.ledgerfold_data_dir or default_folder()).expanduser() / "cluster")
            leave_ctrl_c_to_child()
            try:
                code = subprocess.call([programs / program, f"--dbname={conninfo}", *arguments])
            except SystemExit:  # half a backup must not pass for a whole one
                code = 130
        raise SystemExit(code if code >= 0 else 130)
