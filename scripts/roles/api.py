"""The API, wired to its settings."""

from collections.abc import Callable

from ledgerfold.api.server import run_api
from ledgerfold.api.settings import ApiSettings, RegistrySettings
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.scripts.registry import registry_of
from ledgerfold.scripts.running import relax_collector, run_until_signal
from ledgerfold.scripts.settings import DAY_MS, Settings
from ledgerfold.scripts.watches import PROJECTIONS


def play_api(
    settings: Settings, conninfo: str, rpc: Endpoint | None, on_listening: Callable[[str], None] = lambda url: None
) -> None:
    serving = api_settings(settings, rpc)
    relax_collector()
    run_until_signal(lambda: run_api(conninfo, list(PROJECTIONS.values()), serving, on_listening))


def api_settings(settings: Settings, rpc: Endpoint | None) -> ApiSettings:
    return ApiSettings(
        host=settings.host,
        port=settings.port,
        cors_origins=settings.cors_origin,
        stale_after=settings.indexer_stale_after_ms / 1000,
        ready_timeout=settings.ready_check_timeout_ms / 1000,
        statement_timeout=settings.db_statement_timeout_ms / 1000,
        ledger_close_time=settings.stellar_ledger_close_time_seconds,
        max_streams=settings.stream_max_connections,
        max_streams_per_ip=settings.stream_max_connections_per_ip,
        stream_idle_timeout=_timeout(settings.stream_idle_timeout_ms),
        stream_retry_after=settings.stream_retry_after_seconds,
        min_ledger_wait=settings.min_ledger_wait_ms / 1000,
        max_waiters=settings.min_ledger_max_waiters,
        replica=settings.database_read_url,
        pool_size=settings.db_pool_max,
        connection_timeout=settings.db_connection_timeout_ms / 1000,
        trusted_proxies=settings.trust_proxy,
        body_limit=settings.http_body_limit_bytes,
        request_timeout=_timeout(settings.http_request_timeout_ms),
        keep_alive_timeout=_timeout(settings.http_keep_alive_timeout_ms),
        rate_limit=settings.rate_limit_max,
        rate_limit_events=settings.rate_limit_events_max,
        rate_limit_window=settings.rate_limit_window_ms / 1000,
        keys=settings.api_keys,
        archive=settings.archive,
        registry=RegistrySettings(
            methodology=settings.risk_methodology,
            cron_key=settings.risk_cron_secret,
            cycle_budget=registry.budget.cycle if (registry := registry_of(settings)) else 0,
            stale_minutes=settings.risk_health_stale_minutes,
            down_multiplier=settings.risk_health_down_multiplier,
            rate_limited=not settings.risk_rate_limit_disabled,
            rate_per_minute=settings.risk_rate_limit_per_min,
            rate_burst=settings.risk_rate_limit_burst,
        ),
        nonce_ttl=settings.nonce_ttl_ms / 1000,
        operators=settings.operator_addresses,
        private_notifications=settings.private_notifications,
        contract_ids=settings.daos,
        rpc=rpc,
        console=settings.console,
        source_commit=settings.source_commit,
        build_date=settings.build_date,
    )


def _timeout(milliseconds: int) -> float:
    """0 asks for no limit, and gets the longest that can be set."""
    return (milliseconds or DAY_MS) / 1000
