"""The API, wired to its settings."""

from collections.abc import Callable

from ledgerfold.api.server import ApiSettings, run_api
from ledgerfold.scripts.running import run_until_signal
from ledgerfold.scripts.settings import Settings
from ledgerfold.scripts.watches import PROJECTIONS


def play_api(settings: Settings, conninfo: str, on_listening: Callable[[str], None] = lambda url: None) -> None:
    serving = ApiSettings(
        host=settings.host,
        port=settings.port,
        cors_origins=settings.cors_origin,
        stale_after=settings.indexer_stale_after_ms / 1000,
        ready_timeout=settings.ready_check_timeout_ms / 1000,
        statement_timeout=settings.db_statement_timeout_ms / 1000,
        ledger_close_time=settings.stellar_ledger_close_time_seconds,
        max_streams=settings.stream_max_connections,
    )
    run_until_signal(lambda: run_api(conninfo, list(PROJECTIONS.values()), serving, on_listening))
