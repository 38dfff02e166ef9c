"""What an operator can choose about the API. Times are in seconds. The variables take their defaults from here."""

from msgspec import Struct

from ledgerfold.api.keys import Key
from ledgerfold.indexer.archive.settings import DEFAULTS, ArchiveSettings
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.readmodel.risk.scoring import DEFAULT_METHODOLOGY


class RegistrySettings(Struct, frozen=True):
    methodology: int = DEFAULT_METHODOLOGY  # for a request that names none
    cron_key: Key | None = None
    cycle_budget: float = 0.0  # where it is known. The trigger waits for a cycle under way, and then for its own
    stale_minutes: int = 30
    down_multiplier: float = 2
    rate_limited: bool = True
    rate_per_minute: int = 60
    rate_burst: int = 60


class ApiSettings(Struct, frozen=True):
    host: str = "127.0.0.1"
    port: int = 4000
    cors_origins: tuple[str, ...] = ("http://localhost:3000",)
    stale_after: float = 120.0
    ready_timeout: float = 3.0
    statement_timeout: float = 10.0
    ledger_close_time: float = 5.0
    max_streams: int = 10_000
    max_streams_per_ip: int = 10
    stream_idle_timeout: float = 60.0
    stream_retry_after: int = 30
    min_ledger_wait: float = 10.0
    max_waiters: int = 1000
    replica: str | None = None  # its conninfo
    pool_size: int = 10
    connection_timeout: float = 5.0
    trusted_proxies: int = 0  # how many hops of X-Forwarded-For to believe
    body_limit: int = 16_384
    request_timeout: float = 30.0
    keep_alive_timeout: float = 72.0
    rate_limit: int = 100
    rate_limit_events: int = 30
    rate_limit_window: float = 60.0
    cache_bytes: int = 64 * 2**20
    keys: tuple[Key, ...] = ()
    archive: ArchiveSettings = DEFAULTS
    registry: RegistrySettings = RegistrySettings()
    nonce_ttl: float = 300.0
    operators: tuple[str, ...] = ()  # accounts that may use the operator routes, beside a contract's admins
    private_notifications: bool = False  # whether notifications and summaries need their owner's signature
    contract_ids: tuple[str, ...] = ()  # for /health, which does not ask the database
    rpc: Endpoint | None = None  # for /health/dependencies
    console: bool = True
    source_commit: str = "unknown"
    build_date: str = "unknown"
