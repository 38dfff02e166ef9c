from pathlib import Path

import click

from ledgerfold.scripts.commands.common import configured

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", required=False, type=_FILE)
@click.option("--manifest", type=_FILE, help="The manifest of FILE. Default: FILE.manifest.json.")
@click.option(
    "--only", multiple=True, type=click.Choice(["log", "models", "storage"]), help="Run only this check. Repeatable."
)
def verify(file: Path | None, manifest: Path | None, only: tuple[str, ...]) -> None:
    """Check that nothing was changed.

    Runs every check of the database that it can, and says which it left out. Given FILE, it checks that export
    instead, with no database. It exits with 1 and names the first difference, or with 3 if something is unverifiable.
    """
    if only if file else manifest:
        raise click.UsageError("--only is for a database, and --manifest for a FILE.")
    with configured(only=() if file else None) as settings:
        from ledgerfold.scripts.running import relax_collector, run_to_the_end
        from ledgerfold.scripts.verifying import exit_code, run_checks, tell

        relax_collector()
        if file:
            from ledgerfold.scripts.exports.checking import check_export

            verdicts = [tell(check_export(file, manifest))]
        else:
            verdicts = run_to_the_end(settings, "verify", lambda database: run_checks(database, settings, only))
        raise SystemExit(exit_code(verdicts))
