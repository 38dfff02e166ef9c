"""Every setting, declared once. Its variable is its name in capitals.

`make docs` writes docs/settings.md and .env.example from the docstrings here: a section for each class.
"""

import logging
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlsplit

from psycopg.conninfo import conninfo_to_dict

from ledgerfold.api.keys import Key
from ledgerfold.api.settings import ApiSettings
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

_API = ApiSettings()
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
_LIBRARIES_READ = ("PG", "OTEL_")  # libpq and OpenTelemetry look in the environment themselves
_LINE = matching(r"[^\0\n]+", "one line of text", secret=True)
_NAME = matching(r"(?!.*://).+", "a name; a whole URL belongs in DATABASE_URL", secret=True)
_PASSPHRASE = matching(r"[^@\n]+", "a network's passphrase, such as 'Test SDF Network ; September 2015'")


def setting(form: Form[T], default: str | float | None = None) -> Any:
    """The default is kept as an operator would write it."""
    if isinstance(default, int | float):
        default = str(default).lower().removesuffix(".0")
    value = None if default is None else form.parse(default)
    return field(default=value, metadata={"form": form, "default": default or ""})


@dataclass(frozen=True, repr=False)
class _Polling:
    """The RPC, and what to index

    What to index is usually given by [`--watch` or `ledgerfold.toml`](operations.md#what-to-index).
    """

    soroban_rpc_url: str = setting(forms.HTTP_URL, "https://soroban-testnet.stellar.org")
    """The Stellar RPC. A key in the URL or the headers is never logged."""
    stellar_rpc_headers: tuple[tuple[str, str], ...] = setting(forms.HEADERS, "")
    """Sent with each call, as `Name:Value,Name:Value`. A value cannot hold a comma."""
    network_passphrase: str | None = setting(_PASSPHRASE)
    """Refuses a node of another network. Set or not, a database keeps to the first network that it saw."""
    contract_id: str | None = setting(forms.CONTRACT)
    """Adds `C…=dao` to the list in `ledgerfold.toml`."""
    contract_ids: tuple[str, ...] = setting(list_of(forms.CONTRACT), "")
    """A comma list of the same. It wins over `CONTRACT_ID`."""
    start_ledger: int = setting(whole(0, LAST_LEDGER), "0")
    """Where a newly watched contract starts. 0 is the oldest ledger that the RPC holds."""
    start_lookback_ledgers: int | None = setting(whole(0, LAST_LEDGER))
    """With no `START_LEDGER`, start this many ledgers before the tip instead."""
    poll_interval_ms: int = setting(whole(1, _HOUR_MS), "1000")
    """How often to ask for more once caught up, on average. Polls
    [gather where a ledger is due](polling.md#what-is-polled)."""
    poll_max_backoff_ms: int = setting(whole(1, _HOUR_MS), "60000")
    """The longest wait between attempts at a failing RPC, beyond its `Retry-After`."""
    events_page_limit: int = setting(whole(1, 10_000), "10000")
    """The largest page to ask for. It shrinks when a node refuses or times out."""
    reorg_policy: str = setting(one_of({"halt": "halt", "recover": "recover"}), "halt")
    """When the chain is proved to have changed: `halt` until an operator acts, or `recover` unattended, as
    `ledgerfold reorg recover` does."""


@dataclass(frozen=True, repr=False)
class _Database:
    """The database

    With no `DATABASE_URL` and none of these `PG` variables, the [embedded server](database.md) runs. libpq's other
    variables, such as `PGSSLMODE`, reach it too.
    """

    database_url: str | None = setting(forms.CONNINFO)
    """Your own PostgreSQL, as a `postgresql://` URL or a libpq connection string."""
    database_read_url: str | None = setting(forms.CONNINFO)
    """A [streaming replica](scaling.md#replicas) for the API to read from. Workers and all writes use the primary."""
    # libpq reads these itself. They are here to be checked, and because any of them turns the embedded server off.
    pghost: str | None = setting(_NAME)
    """The server's host, or its socket's folder."""
    pghostaddr: tuple[str, ...] | None = setting(list_of(forms.HOST))
    """Its IP address, to save the look-up."""
    pgport: tuple[int, ...] | None = setting(forms.PORTS)
    """Its port."""
    pguser: str | None = setting(_NAME)
    """The role to connect as."""
    pgpassword: str | None = setting(_LINE)
    """That role's password."""
    pgdatabase: str | None = setting(_NAME)
    """The database."""
    pgservice: str | None = setting(_NAME)
    """An entry of libpq's service file."""
    ledgerfold_data_dir: Path | None = setting(forms.FOLDER)  # noqa: RUF009 - it returns a field
    """The embedded server's folder. Unset, it is in [your user's data folder](database.md#the-embedded-server)."""
    db_pool_max: int = setting(whole(1, 1000), _API.pool_size)
    """Pooled connections of a process. A worker or a one-off command takes at least 4."""
    db_connection_timeout_ms: int = setting(whole(100, _HOUR_MS), _API.connection_timeout * 1000)
    """How long a process waits for a connection."""
    db_statement_timeout_ms: int = setting(whole(0, _HOUR_MS), _API.statement_timeout * 1000)
    """The longest that a request's query may take. 0 is no limit."""


@dataclass(frozen=True, repr=False)
class _Access:
    """Who may use the API"""

    host: str = setting(forms.HOST, _API.host)
    """Where the API listens. `0.0.0.0` opens it to other machines."""
    port: int = setting(whole(0, 65535), _API.port)
    """The API's port. 0 takes a free one, which the log names."""
    cors_origin: tuple[str, ...] = setting(list_of(forms.ORIGIN), ",".join(_API.cors_origins))
    """The origins whose pages may read the API: a comma list, or `*`."""
    trust_proxy: int = setting(forms.HOPS, "false")
    """How many proxies stand in front and add to `X-Forwarded-For`. `true` is one."""
    console: bool = setting(forms.BOOLEAN, _API.console)
    """`false` turns off the [console](console.md), and leaves the API."""
    api_keys: tuple[Key, ...] = setting(forms.KEYS, "")
    """[Keys](archive-api.md#keys) for the archive and provenance routes, as `token=scope+scope,token=scope`."""
    operator_addresses: tuple[str, ...] = setting(list_of(forms.ACCOUNT), "")
    """Accounts that may use the operator routes, beside the contract's admins: a comma list."""
    private_notifications: bool = setting(forms.BOOLEAN, _API.private_notifications)
    """`true` makes notifications and a member's summary need their owner's signature."""
    nonce_ttl_ms: int = setting(whole(1, DAY_MS), _API.nonce_ttl * 1000)
    """How long a [sign-in](sign-in.md) challenge lasts."""


@dataclass(frozen=True, repr=False)
class _Limits:
    """The API's limits

    Each holds for one process. In the three timeouts, 0 is a day.
    """

    rate_limit_max: int = setting(whole(1, 2**53), _API.rate_limit)
    """Requests from one client in each window."""
    rate_limit_events_max: int = setting(whole(1, 2**53), _API.rate_limit_events)
    """The separate allowances of `/api/events` and `/api/auth/challenge`."""
    rate_limit_window_ms: int = setting(whole(1, DAY_MS), _API.rate_limit_window * 1000)
    """The length of that window."""
    http_body_limit_bytes: int = setting(whole(1, 2**30), _API.body_limit)
    """The largest request body."""
    http_request_timeout_ms: int = setting(whole(0, DAY_MS), _API.request_timeout * 1000)
    """How long a request may take to arrive."""
    http_keep_alive_timeout_ms: int = setting(whole(0, DAY_MS), _API.keep_alive_timeout * 1000)
    """How long an idle connection is kept."""
    stream_idle_timeout_ms: int = setting(whole(0, DAY_MS), _API.stream_idle_timeout * 1000)
    """When a silent stream is dropped."""
    stream_max_connections: int = setting(whole(1, 1_000_000), _API.max_streams)
    """Open streams, if the limit on open files allows."""
    stream_max_connections_per_ip: int = setting(whole(1, 1_000_000), _API.max_streams_per_ip)
    """Of those, the most from one client."""
    stream_retry_after_seconds: int = setting(whole(0, 86_400), _API.stream_retry_after)
    """The `Retry-After` of a stream that is refused at a cap."""
    # A fold may hold a commit back for 2 s.
    min_ledger_wait_ms: int = setting(whole(4000, 60_000), _API.min_ledger_wait * 1000)
    """How long a read with [`minLedger`](api.md#reading-your-own-write) waits."""
    min_ledger_max_waiters: int = setting(whole(0, 1_000_000), _API.max_waiters)
    """How many such reads may wait at once."""


@dataclass(frozen=True, repr=False)
class _Monitoring:
    """Logs, traces and probes"""

    log_level: int = setting(one_of(_LEVELS), "info")
    """How much goes to [the log](operations.md#the-log) on stderr. A process that fails says why at any level."""
    otel_enabled: bool = setting(forms.BOOLEAN, "false")
    """`true` sends [traces](monitoring.md), and needs the `otel` extra. OpenTelemetry's own variables, such as
    `OTEL_EXPORTER_OTLP_ENDPOINT`, say where, and may stand in `.env` too."""
    ready_check_timeout_ms: int = setting(whole(1, _HOUR_MS), _API.ready_timeout * 1000)
    """How long `/ready` waits for the database."""
    indexer_stale_after_ms: int = setting(whole(1, DAY_MS), _API.stale_after * 1000)
    """`/ready` fails when a contract has not been polled for this long."""
    stellar_ledger_close_time_seconds: float = setting(forms.SECONDS, _API.ledger_close_time)
    """Turns `/ready`'s lag in ledgers into seconds."""
    source_commit: str = setting(_LINE, _API.source_commit)
    """The `commit` that `/version` shows."""
    build_date: str = setting(_LINE, _API.build_date)
    """The `buildDate` that `/version` shows."""


@dataclass(frozen=True, repr=False)
class _Archive:
    """The archive of upstream replies"""

    external_source_archive_enabled: bool = setting(forms.BOOLEAN, _API.archive.enabled)
    """`false` stops recording in [the archive](archive.md), and keeps its routes and its daily sweep."""
    external_source_archive_retention_days: int = setting(whole(1, MAX_RETENTION_DAYS), _API.archive.retention_days)
    """How long a new record is kept."""
    external_source_archive_max_body_bytes: int = setting(whole(0, 2**30), _API.archive.max_body_bytes)
    """Where a body is cut, unless it carried logged events."""
    external_source_archive_prune_batch: int = setting(whole(1, 100_000), _API.archive.prune_batch)
    """Expired records deleted in one transaction."""


@dataclass(frozen=True, repr=False)
class _Registry:
    """The risk registry

    [It](registry.md) runs when both URLs are set, and one alone is refused. Stenion's names work too: `STENION_` in
    place of `RISK_`, and `CRON_SECRET`. The environment wins over `.env` under either name; within one of them, `RISK_`
    wins. `STENION_RATE_LIMIT_SALT` has no effect, because no client's address is stored.
    """

    risk_rpc_url: str | None = setting(forms.HTTP_URL)
    """A mainnet RPC."""
    risk_horizon_url: str | None = setting(forms.HTTP_URL)
    """A mainnet Horizon."""
    risk_methodology: int = setting(one_of({str(each): each for each in METHODOLOGIES}), DEFAULT_METHODOLOGY)
    """The [version](methodology.md) that a worker publishes, and that an API serves unless a request names one."""
    risk_interval_ms: int = setting(whole(1, DAY_MS), "300000")
    """From the start of one cycle to the start of the next."""
    risk_run_once: bool = setting(forms.BOOLEAN, "false")
    """`true` makes `ledgerfold risk run` act as with `--once`. Workers ignore it."""
    risk_retry_attempts: int = setting(whole(1, 100), "3")
    """Attempts for a market in one cycle."""
    risk_retry_base_delay_ms: int = setting(whole(0, _HOUR_MS), "1000")
    """The first wait between attempts. It doubles."""
    risk_attempt_timeout_ms: int = setting(whole(1, _HOUR_MS), "10000")
    """The longest attempt."""
    risk_cycle_budget_ms: int | None = setting(whole(1, DAY_MS))
    """The longest cycle. Unset, it is 42000, or one attempt's time for each market plus 2 s if that is more."""
    risk_cycle_concurrency: int = setting(whole(1, 100), "1")
    """Markets read at once."""
    risk_requests_per_second: int = setting(whole(0, 10_000), "8")
    """The pace of calls to each of the two servers. 0 is no limit."""
    risk_alert_threshold: int = setting(whole(1, 1000), "4")
    """Failed runs in a row that raise an alert."""
    risk_alert_webhook_url: str | None = setting(forms.HTTP_URL)
    """Where [alerts](registry.md#alerts) go. It is never logged or stored."""
    risk_cron_secret: Key | None = setting(forms.TOKEN)  # noqa: RUF009
    """The bearer token of `POST /api/cron/run-indexer`, which refuses without one."""
    risk_rate_limit_per_min: int = setting(whole(1, 2**53), _API.registry.rate_per_minute)
    """How fast a client's allowance on the registry's routes refills, in each API process."""
    risk_rate_limit_burst: int = setting(whole(1, 2**53), _API.registry.rate_burst)
    """The size of that allowance."""
    risk_rate_limit_disabled: bool = setting(forms.BOOLEAN, not _API.registry.rate_limited)
    """`true` lifts that limit."""
    risk_health_stale_minutes: int = setting(whole(1, 525_600), _API.registry.stale_minutes)
    """A market whose last ok run is older than this is stale."""
    risk_health_down_multiplier: float = setting(forms.MULTIPLIER, _API.registry.down_multiplier)
    """The registry is down once every market is this many times as stale."""


@dataclass(frozen=True, repr=False)
class Settings(_Polling, _Database, _Access, _Limits, _Monitoring, _Archive, _Registry):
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
    """From the environment, then `.env`. Those that a library reads for itself are left in the environment."""
    variables: dict[str, str] = {}
    for source in (read_dotenv(), os.environ):
        given = {name: value for name, value in source.items() if value.strip() and (only is None or name in only)}
        overridden = {ALIASES.get(name) for name in given}  # the environment wins under either name
        variables = {name: value for name, value in variables.items() if name not in overridden} | given
    settings = Settings.parse(variables)
    for name in [name for name in os.environ if name.startswith(_LIBRARIES_READ)]:
        del os.environ[name]
    os.environ.update({name: value for name, value in variables.items() if name.startswith(_LIBRARIES_READ)})
    return settings
