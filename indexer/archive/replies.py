"""A call and what came of it, as it is handed to the recorder."""

import hashlib
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from uuid import UUID, uuid4

from ledgerfold.indexer.archive.records import ErrorKind, Outcome


@dataclass(repr=False)  # it is not yet redacted
class Reply:
    """It has its id before it is recorded, so that a fact can name it without waiting for the archive."""

    source_key: str
    endpoint: str
    body: bytes | None = None
    method: str = "GET"
    request_params: object = None
    status_code: int | None = None
    latency_ms: int | None = None
    error_kind: ErrorKind | None = None
    error_message: str | None = None
    content_type: str | None = None
    collection_run_id: str | None = None
    subject: str | None = None  # several are joined by commas
    collected_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    id: UUID = field(default_factory=uuid4)
    omitted: int = 0  # bytes that arrived, and were let go

    @cached_property
    def hash(self) -> bytes:
        return hashlib.sha256(self.body or b"").digest()

    def without_body(self) -> "Reply":
        """For a body that is too large to keep, and can be had again. Its size and its hash stay."""
        if not self.body:
            return self
        bare = replace(self, body=b"", omitted=len(self.body))
        bare.hash = self.hash
        return bare

    @property
    def outcome(self) -> Outcome:
        if self.error_kind == "timeout":
            return "timeout"
        if self.error_kind or self.status_code is None or self.status_code < 200:
            return "transport_error"
        return "ok" if self.status_code < 400 else "client_error" if self.status_code < 500 else "server_error"
