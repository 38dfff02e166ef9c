from typing import BinaryIO

import click

from ledgerfold.scripts.commands.common import configured


@click.group()
def risk() -> None:
    """Observe and score lending markets."""


@risk.command()
@click.option("--once", is_flag=True, help="Run one cycle now, print its report as JSON, and end.")
def run(once: bool) -> None:
    """Observe the markets on a schedule, and fold their scores.

    `ledgerfold worker` and `ledgerfold run` do this too, once RISK_RPC_URL and RISK_HORIZON_URL are set.
    """
    with configured() as settings:
        import msgspec

        from ledgerfold.schema.errors import LedgerfoldError
        from ledgerfold.scripts.registry import registry_of
        from ledgerfold.scripts.roles.observer import observe_once
        from ledgerfold.scripts.roles.worker import play_worker
        from ledgerfold.scripts.running import postgres, run_until_signal

        if not (registry := registry_of(settings)):
            raise LedgerfoldError("The risk registry is off. Set RISK_RPC_URL and RISK_HORIZON_URL to mainnet servers.")
        with postgres(settings) as conninfo:
            if once or settings.risk_run_once:
                click.echo(msgspec.json.encode(run_until_signal(lambda: observe_once(settings, conninfo, registry))))
            else:
                play_worker(settings, conninfo, {}, None, registry, polls=False)


@risk.command("alert-test")
@click.option("--dry-run", is_flag=True, help="Print the alert as JSON, and send nothing.")
def alert_test(dry_run: bool) -> None:
    """Send a made-up alert to RISK_ALERT_WEBHOOK_URL.

    It names no real market, and needs no database.
    """
    with configured() as settings:
        from ledgerfold.indexer.markets import alerts
        from ledgerfold.indexer.stellar.endpoint import Endpoint
        from ledgerfold.indexer.webhook import post
        from ledgerfold.schema.errors import LedgerfoldError
        from ledgerfold.scripts.running import run_until_signal

        message = alerts.message([alerts.rehearsal(settings.risk_alert_threshold)])
        if dry_run:
            click.echo(message)
        elif url := settings.risk_alert_webhook_url:
            run_until_signal(lambda: post(Endpoint(url), message))
            click.echo("The webhook took the test alert.")
        else:
            raise LedgerfoldError("There is no webhook to send to. Set RISK_ALERT_WEBHOOK_URL, or give --dry-run.")


@risk.command()
@click.option("--methodology", type=click.Choice(["1", "2"]), help="Default: RISK_METHODOLOGY, or else 2.")
@click.argument("file", type=click.File("rb"))
def score(methodology: str | None, file: BinaryIO) -> None:
    """Score the raw states in FILE; `-` is standard input.

    Reads JSON lines of {adapter, raw}, and writes one line each of {safetyScore, factors, operationalState}.
    It needs no database and no network.
    """
    with configured(only=() if methodology else {"RISK_METHODOLOGY"}) as settings:
        from ledgerfold.scripts.scoring import score_lines

        for line in score_lines(file, int(methodology or settings.risk_methodology)):
            click.echo(line)
