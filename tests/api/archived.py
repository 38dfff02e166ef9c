"""Keys, and records put straight into the archive."""

from datetime import UTC, datetime, timedelta
from hashlib import sha256
from uuid import uuid4

from ledgerfold.api.keys import Key
from ledgerfold.indexer.archive.records import pack_body

ARCHIVE = "/api/v1/sources/response-archive"
KEYS = tuple(map(Key.parse, ["auditor-t0ken=archive:read", "admin-t0ken===admin:config"]))
AUDITOR, ADMIN = ({"authorization": f"Bearer {token}"} for token in ("auditor-t0ken", "admin-t0ken=="))
NOON = datetime(2020, 5, 1, 12, tzinfo=UTC)


async def archive(database, body=b"{}", **columns):
    row = {
        "id": uuid4(),
        "source_key": "rpc",
        "endpoint": "getEvents",
        "collected_at": NOON,
        "expires_at": datetime.now(UTC) + timedelta(days=1),
        "outcome": "ok",
        "body_hash": None if body is None else sha256(body).digest(),
        "body_bytes": len(body or b""),
        "body_truncated": False,
        "body_redacted": False,
        "body": None if body is None else pack_body(body),
    } | columns
    places = ", ".join(f"%({name})s" for name in row)
    await database.rows(f"insert into ledgerfold.responses ({', '.join(row)}) values ({places})", row)
    return str(row["id"])
