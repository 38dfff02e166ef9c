"""A record of the archive, and the stored form of its body."""

from datetime import datetime
from typing import Any, Literal, TypeAlias
from uuid import UUID

import zstandard
from msgspec import Struct

Outcome: TypeAlias = Literal["ok", "client_error", "server_error", "timeout", "transport_error"]
ErrorKind: TypeAlias = Literal["timeout", "transport"]

MAX_RETENTION_DAYS = 3650


class Record(Struct, rename="camel"):
    """One call to an upstream server, without its body."""

    id: UUID
    source_key: str
    endpoint: str
    method: str
    request_params: Any
    status_code: int | None
    latency_ms: int | None
    error_kind: ErrorKind | None
    error_message: str | None
    content_type: str | None
    collection_run_id: str | None
    subject: str | None
    collected_at: datetime
    expires_at: datetime | None  # None is a legal hold
    outcome: Outcome
    body_hash: str | None  # SHA-256 in hex, of the whole body as it arrived; None if none did
    body_bytes: int
    body_truncated: bool
    body_redacted: bool  # it echoed a secret, so what is stored no longer has that hash


# What to select from ledgerfold.responses for `Record(*row)`.
COLUMNS = ", ".join("encode(body_hash, 'hex')" if name == "body_hash" else name for name in Record.__struct_fields__)


def pack_body(body: bytes) -> bytes:
    return zstandard.compress(body, 2)


def unpack_body(stored: bytes) -> bytes:
    return zstandard.decompress(stored)
