"""Every setting, declared once. Its variable is its name in capitals."""

import logging
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlsplit

from psycopg.conninfo import conninfo_to_dict

from ledgerfold.api.keys import Key
from ledgerfold.indexer.archive.records import MAX_RETENTION_DAYS
from ledgerfold.indexer.archive.settings import ArchiveSettings
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.position import LAST_LEDGER
from ledgerfold.readmodel.risk.scoring import DEFAULT_METHODOLOGY, METHODOLOGIES
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts import forms
from ledgerfold.scripts.files import read_dotenv
from ledgerfold.scripts.forms import Form, list_of, matching, one_of, whole

T = TypeVar("T")

_HOUR_MS = 3_600_000
DAY_MS = 24 * _HOUR_MS
_LEVELS = {
    "trace": logging.DEBUG,
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "warning": logging.WARNING,
    "error": logging.ERROR,
    "fatal": logging.CRITICAL,
    "silent": logging.CRITICAL,  # a process still says why it fails
}
_LINE = matching(r"[^\0\n]+", "one line of text", secret=True)
_NAME = matching(r"(?!.*://).+", "a name; a whole URL belongs in DATABASE_URL", secret=True)
_PASSPHRASE = matching(r"[^@\n]+", "a network's passphrase, such as 'Test SDF Network ; September 2015'")


def setting(form: Form[T], default: T | None = None) -> Any:
    return field(default=default, metadata={"form": form})


@dataclass(frozen=True, repr=False)
class Settings:
    contract_id: str | None = setting(forms.CONTRACT)
    contract_ids: tuple[str, ...] = setting(list_of(forms.CONTRACT), ())

    soroban_rpc_url: str = setting(forms.HTTP_URL, "https://soroban-testnet.stellar.org")
    stellar_rpc_headers: tuple[tuple[str, str], ...] = setting(forms.HEADERS, ())
    network_passphrase: str | None = setting(_PASSPHRASE)
    start_ledger: int = setting(whole(0, LAST_LEDGER), 0)
    start_lookback_ledgers: int | None = setting(whole(0, LAST_LEDGER))
    poll_interval_ms: int = setting(whole(1, _HOUR_MS), 1000)
    poll_max_backoff_ms: int = setting(whole(1, _HOUR_MS), 60_000)
    reorg_policy: str = setting(one_of({"halt": "halt", "recover": "recover"}), "halt")
    events_page_limit: int = setting(whole(1, 10_000), 10_000)

    external_source_archive_enabled: bool = setting(forms.BOOLEAN, True)
    external_source_archive_retention_days: int = setting(whole(1, MAX_RETENTION_DAYS), 30)
    external_source_archive_max_body_bytes: int = setting(whole(0, 2**30), 262_144)
    external_source_archive_prune_batch: int = setting(whole(1, 100_000), 500)

    database_url: str | None = setting(forms.CONNINFO)
    database_read_url: str | None = setting(forms.CONNINFO)
    # libpq reads these itself. They are here to be checked, and because any of them turns the embedded server off.
    pghost: str | None = setting(_NAME)
    pghostaddr: tuple[str, ...] | None = setting(list_of(forms.HOST))
    pgport: tuple[int, ...] | None = setting(forms.PORTS)
    pguser: str | None = setting(_NAME)
    pgpassword: str | None = setting(_LINE)
    pgdatabase: str | None = setting(_NAME)
    pgservice: str | None = setting(_NAME)
    ledgerfold_data_dir: Path | None = setting(forms.FOLDER)  # noqa: RUF009 - it returns a field
    db_pool_max: int = setting(whole(1, 1000), 10)
    db_connection_timeout_ms: int = setting(whole(100, _HOUR_MS), 5000)

    host: str = setting(forms.HOST, "127.0.0.1")
    port: int = setting(whole(0, 65535), 4000)
    cors_origin: tuple[str, ...] = setting(list_of(forms.ORIGIN), ("http://localhost:3000",))
    stream_max_connections: int = setting(whole(1, 1_000_000), 10_000)
    stream_max_connections_per_ip: int = setting(whole(1, 1_000_000), 10)
    stream_idle_timeout_ms: int = setting(whole(0, DAY_MS), 60_000)
    stream_retry_after_seconds: int = setting(whole(0, 86_400), 30)
    min_ledger_wait_ms: int = setting(whole(4000, 60_000), 10_000)  # a fold may hold a commit back for 2 s
    min_ledger_max_waiters: int = setting(whole(0, 1_000_000), 1000)
    trust_proxy: int = setting(forms.HOPS, 0)
    http_body_limit_bytes: int = setting(whole(1, 2**30), 16_384)
    http_request_timeout_ms: int = setting(whole(0, DAY_MS), 30_000)
    http_keep_alive_timeout_ms: int = setting(whole(0, DAY_MS), 72_000)
    rate_limit_max: int = setting(whole(1, 2**53), 100)
    rate_limit_events_max: int = setting(whole(1, 2**53), 30)
    rate_limit_window_ms: int = setting(whole(1, DAY_MS), 60_000)
    api_keys: tuple[Key, ...] = setting(forms.KEYS, ())
    nonce_ttl_ms: int = setting(whole(1, DAY_MS), 300_000)
    operator_addresses: tuple[str, ...] = setting(list_of(forms.ACCOUNT), ())
    private_notifications: bool = setting(forms.BOOLEAN, False)
    console: bool = setting(forms.BOOLEAN, True)
    source_commit: str = setting(_LINE, "unknown")
    build_date: str = setting(_LINE, "unknown")
    db_statement_timeout_ms: int = setting(whole(0, _HOUR_MS), 10_000)
    ready_check_timeout_ms: int = setting(whole(1, _HOUR_MS), 3000)
    indexer_stale_after_ms: int = setting(whole(1, DAY_MS), 120_000)
    stellar_ledger_close_time_seconds: float = setting(forms.SECONDS, 5)

    risk_rpc_url: str | None = setting(forms.HTTP_URL)
    risk_horizon_url: str | None = setting(forms.HTTP_URL)
    risk_methodology: int = setting(one_of({str(each): each for each in METHODOLOGIES}), DEFAULT_METHODOLOGY)
    risk_interval_ms: int = setting(whole(1, DAY_MS), 300_000)
    risk_run_once: bool = setting(forms.BOOLEAN, False)
    risk_retry_attempts: int = setting(whole(1, 100), 3)
    risk_retry_base_delay_ms: int = setting(whole(0, _HOUR_MS), 1000)
    risk_attempt_timeout_ms: int = setting(whole(1, _HOUR_MS), 10_000)
    risk_cycle_budget_ms: int | None = setting(whole(1, DAY_MS))
    risk_cycle_concurrency: int = setting(whole(1, 100), 1)
    risk_requests_per_second: int = setting(whole(0, 10_000), 8)
    risk_alert_threshold: int = setting(whole(1, 1000), 4)
    risk_alert_webhook_url: str | None = setting(forms.HTTP_URL)
    risk_cron_secret: Key | None = setting(forms.TOKEN)  # noqa: RUF009
    risk_rate_limit_per_min: int = setting(whole(1, 2**53), 60)
    risk_rate_limit_burst: int = setting(whole(1, 2**53), 60)
    risk_rate_limit_disabled: bool = setting(forms.BOOLEAN, False)
    risk_health_stale_minutes: int = setting(whole(1, 525_600), 30)
    risk_health_down_multiplier: float = setting(forms.MULTIPLIER, 2)

    log_level: int = setting(one_of(_LEVELS), logging.INFO)
    otel_enabled: bool = setting(forms.BOOLEAN, False)

    @classmethod
    def parse(cls, variables: Mapping[str, str]) -> Self:
        """Every mistake is reported at once."""
        spelled = {ALIASES[name]: name for name in ALIASES if name in variables}
        spelled |= {name: name for name in FORMS if name in variables}
        given, mistakes = {}, []
        for name, spelling in spelled.items():
            try:
                given[name.lower()] = FORMS[name].read(spelling, variables[spelling])
            except LedgerfoldError as mistake:
                mistakes.append(str(mistake))
        if len(missing := {"RISK_RPC_URL", "RISK_HORIZON_URL"} - spelled.keys()) == 1:
            mistakes.append(f"{missing.pop()} is not set. The risk registry needs both an RPC and a Horizon URL.")
        if mistakes:
            raise LedgerfoldError("\n".join(mistakes))
        return cls(**given)

    def __post_init__(self) -> None:
        headers = {name.lower() for name, _ in self.stellar_rpc_headers}
        if "authorization" in headers and "@" in urlsplit(self.soroban_rpc_url).netloc:
            raise LedgerfoldError(
                "SOROBAN_RPC_URL has a user and STELLAR_RPC_HEADERS has an Authorization header. Keep one of the two."
            )

    @property
    def daos(self) -> tuple[str, ...]:
        return self.contract_ids or tuple(filter(None, [self.contract_id]))

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.soroban_rpc_url, dict(self.stellar_rpc_headers))

    @property
    def archive(self) -> ArchiveSettings:
        return ArchiveSettings(
            enabled=self.external_source_archive_enabled,
            retention_days=self.external_source_archive_retention_days,
            max_body_bytes=self.external_source_archive_max_body_bytes,
            prune_batch=self.external_source_archive_prune_batch,
            secrets=self._passwords,
        )

    @property
    def _passwords(self) -> tuple[str, ...]:
        urls = (self.database_url, self.database_read_url)
        given = (self.pgpassword, *(conninfo_to_dict(url or "").get("password") for url in urls))
        return tuple(map(str, filter(None, given)))

    @property
    def conninfo(self) -> str | None:
        """None for the embedded server."""
        by_libpq = any(getattr(self, name.lower()) for name in FORMS if name.startswith("PG"))
        return self.database_url or ("" if by_libpq else None)

    def redact(self, text: str) -> str:
        for password in self._passwords:
            for spelling in (password, quote(password, safe="")):
                text = text.replace(spelling, "[redacted]")
        if self.risk_alert_webhook_url:
            text = text.replace(self.risk_alert_webhook_url, "[redacted]")
        for url in filter(None, (self.risk_rpc_url, self.risk_horizon_url)):
            text = Endpoint(url).redact(text)
        return self.endpoint.redact(text)


FORMS: dict[str, Form[Any]] = {each.name.upper(): each.metadata["form"] for each in fields(Settings)}
# Stenion's names for the registry's settings.
ALIASES = {name.replace("RISK_", "STENION_"): name for name in FORMS if name.startswith("RISK_")}
ALIASES["CRON_SECRET"] = "RISK_CRON_SECRET"


def load_settings(only: Collection[str] | None = None) -> Settings:
    """From the environment, then `.env`. The `PG*` variables that count are left in the environment, for libpq."""
    variables: dict[str, str] = {}
    for source in (read_dotenv(), os.environ):
        given = {name: value for name, value in source.items() if value.strip() and (only is None or name in only)}
        overridden = {ALIASES.get(name) for name in given}  # the environment wins under either name
        variables = {name: value for name, value in variables.items() if name not in overridden} | given
    settings = Settings.parse(variables)
    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]
    os.environ.update({name: value for name, value in variables.items() if name.startswith("PG")})
    return settings
