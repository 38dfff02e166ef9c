from dataclasses import replace

import click

from ledgerfold.scripts.commands.common import configured


@click.command("import-ourdao", context_settings={"allow_extra_args": True})
@click.argument("url")
@click.pass_context
def import_ourdao(context: click.Context, url: str) -> None:
    """Bring over an ourdao-backend database.

    URL is that database, which is only read. Its events, read flags, operator decisions, audit trail and resume point
    come over, and each value that we compute differently is reported. It is safe to interrupt, and to repeat.
    """
    if context.args or not url.strip():  # click would repeat the extra words, and one may be a password
        raise click.UsageError("Expected one URL. Quote it if it has spaces.")
    with configured() as settings:
        from ledgerfold.scripts import importing, logs
        from ledgerfold.scripts.forms import CONNINFO
        from ledgerfold.scripts.running import relax_collector, run_once

        source = CONNINFO.read("URL", url)
        as_source = replace(settings, database_url=source)
        logs.configure(settings.log_level, lambda text: as_source.redact(settings.redact(text)))
        relax_collector()
        run_once(settings, "import", lambda database: importing.import_ourdao(source, database, click.echo))
