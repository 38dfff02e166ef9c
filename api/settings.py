"""What an operator can choose about the API. Times are in seconds."""

from msgspec import Struct


class ApiSettings(Struct, frozen=True):
    host: str = "127.0.0.1"
    port: int = 4000
    cors_origins: tuple[str, ...] = ("http://localhost:3000",)
    stale_after: float = 120.0
    ready_timeout: float = 3.0
    statement_timeout: float = 10.0
    ledger_close_time: float = 5.0
    max_streams: int = 10_000
