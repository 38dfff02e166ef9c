"""Turning replies into rows of the archive."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, TypeAlias

import msgspec

from ledgerfold.indexer.archive.records import pack_body
from ledgerfold.indexer.archive.redaction import Redaction
from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.schema import counters
from ledgerfold.schema.database import Database

Row: TypeAlias = dict[str, object]

# In characters. Those that are indexed must fit an index's entry.
_LONGEST = {
    "endpoint": 2000,
    "method": 20,
    "content_type": 200,
    "collection_run_id": 500,
    "subject": 1500,  # room for the 25 contracts of a stream
}
_LONGEST_ERROR = 1000
# A reply that was sampled may be recorded again, once its caller knows what it meant. It loses nothing by that.
_INSERT = """
    insert into ledgerfold.responses as old values (
        %(id)s, %(source_key)s, %(endpoint)s, %(method)s, %(request_params)s, %(status_code)s, %(latency_ms)s,
        %(error_kind)s, %(error_message)s, %(content_type)s, %(collection_run_id)s, %(subject)s, %(collected_at)s,
        %(expires_at)s, %(outcome)s, %(body_hash)s, %(body_bytes)s, %(body_truncated)s, %(body_redacted)s, %(body)b)
    on conflict (id) do update set
        error_message = excluded.error_message,
        collection_run_id = excluded.collection_run_id,
        subject = excluded.subject,
        expires_at = case when old.expires_at is not null then excluded.expires_at end,
        body = case when old.body_truncated then excluded.body else old.body end,
        body_truncated = old.body_truncated and excluded.body_truncated
    returning source_key, outcome, xmax = 0"""


class Entry(NamedTuple):
    """A reply that waits to be written."""

    reply: Reply
    params: bytes  # as JSON, because the caller may go on to change its own
    cap: int | None
    expires_at: datetime | None

    @property
    def size(self) -> int:
        return len(self.reply.body or b"") + len(self.params)


def row_of(entry: Entry, redaction: Redaction) -> Row:
    """Meant for a thread: hashing and compressing let go of the interpreter."""
    reply, params = entry.reply, redaction.of_params(msgspec.json.decode(entry.params))
    arrived = reply.body or b""
    failed = reply.outcome != "ok" or reply.error_message is not None
    clean = redaction.of_body(arrived, failed=failed)  # before the cut, which could leave half a secret
    kept = _cut(clean, entry.cap)
    texts = {name: (text := getattr(reply, name)) and redaction.of_text(text)[:most] for name, most in _LONGEST.items()}
    return (
        texts
        | {
            "id": reply.id,
            "source_key": reply.source_key,  # not redacted: a URL's path may hold a word of it, such as "stellar"
            "request_params": None if params is None else msgspec.json.encode(params).decode(),
            "status_code": reply.status_code,
            "latency_ms": reply.latency_ms,
            "error_kind": reply.error_kind,
            "error_message": reply.error_message and redaction.of_error(reply.error_message)[:_LONGEST_ERROR],
            "collected_at": reply.collected_at,
            "expires_at": entry.expires_at,
            "outcome": reply.outcome,
            "body_hash": None if reply.body is None else reply.hash,
            "body_bytes": len(arrived) + reply.omitted,
            "body_truncated": len(kept) < len(clean) + reply.omitted,
            "body_redacted": clean != arrived,
            "body": None if reply.body is None else pack_body(kept),
        }
    )


def _cut(body: bytes, cap: int | None) -> bytes:
    if cap is None or len(body) <= cap:
        return body
    end = cap
    while end > max(cap - 3, 0) and body[end] & 0xC0 == 0x80:  # the middle of a UTF-8 character
        end -= 1
    return body[:end]


async def insert(database: Database, rows: Sequence[Row], lost: Mapping[str, int]) -> None:
    """Commits the rows with their counts, and with the count of those that never became rows."""
    async with database.transaction() as connection, connection.cursor() as cursor:
        if rows:
            await cursor.executemany(_INSERT, rows, returning=True)
            written = [row async for result in cursor.results() for row in await result.fetchall()]
            archived = Counter(f"{source} {outcome}" for source, outcome, is_new in written if is_new)
            await counters.add(connection, "responses_archived", archived)
        if lost:
            await counters.add(connection, "responses_lost", lost)
