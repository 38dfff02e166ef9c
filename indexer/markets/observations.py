"""The observation log: every run of every market, appended in one order and never changed."""

from datetime import datetime
from typing import TypeAlias
from uuid import UUID

import msgspec
from msgspec import Raw, Struct

from ledgerfold.indexer.archive.records import pack_body, unpack_body
from ledgerfold.schema.database import Connection, Database
from ledgerfold.schema.signals import notify


class Published(Struct, rename="camel"):
    """What the registry said at the time. It stays on record, however the state is scored later."""

    methodology_version: int
    safety_score: int | None  # None if the market was not scorable
    computed_at: datetime
    factors: Raw
    operational_state: Raw


class Source(Struct):
    """A reply that a reading came from. The hash outlives the archive's copy."""

    id: UUID
    hash: str  # SHA-256 of the body, in hex


class Problem(Struct):
    kind: str
    message: str  # holds no URL and no key


class _Run(Struct, rename="camel", tag_field="status", kw_only=True):
    market: str
    run_at: datetime
    attempts: int
    duration_ms: int


class Observed(_Run, tag="ok", kw_only=True):
    """The bulky parts are `Raw`, so a reader pays to decode only those that it needs."""

    adapter: str
    raw: Raw
    first_ledger: int
    last_ledger: int
    closed_at: datetime | None  # of the last ledger
    published: Published
    replies: list[Source]


class Failed(_Run, tag="failed", kw_only=True):
    error: Problem


Observation: TypeAlias = Observed | Failed

_DECODER: msgspec.json.Decoder[Observation] = msgspec.json.Decoder(Observation)


def decode(document: bytes) -> Observation:
    return _DECODER.decode(document)


async def append(connection: Connection, *observations: Observation) -> int:
    """Returns the last sequence. Call it in a transaction.

    The observer's row stays locked until the commit, so the next writer takes its numbers only once these are
    visible or undone. That leaves no gap, and no way for a fold to pass a sequence that commits later.
    """
    await connection.execute("select from ledgerfold.observer for update")
    cursor = await connection.execute("select coalesce(max(sequence), 0) from ledgerfold.observations")
    [(sequence,)] = await cursor.fetchall()
    async with cursor.copy("copy ledgerfold.observations from stdin (format binary)") as copy:
        copy.set_types(["int8", "timestamptz", "int4", "bool", "text", "bytea"])
        for each in observations:
            sequence += 1
            ok, document = isinstance(each, Observed), pack_body(msgspec.json.encode(each))
            await copy.write_row((sequence, each.run_at, each.duration_ms, ok, each.market, document))
    await notify(connection)
    return int(sequence)


async def documents(database: Database, after: int, through: int, limit: int) -> list[tuple[int, datetime, bytes]]:
    """The sequence, run time and JSON of each, in order."""
    rows = await database.rows(
        """select sequence, run_at, document from ledgerfold.observations
           where sequence > %s and sequence <= %s order by sequence limit %s""",
        [after, through, limit],
        binary=True,
    )
    return [(sequence, run_at, unpack_body(document)) for sequence, run_at, document in rows]


async def numbered(database: Database, sequences: list[int]) -> list[Observation]:
    query = "select document from ledgerfold.observations where sequence = any(%s::bigint[])"
    return [decode(unpack_body(document)) for (document,) in await database.rows(query, [sequences], binary=True)]


async def newest(connection: Connection, market: str, limit: int) -> list[Observation]:
    """Newest first."""
    cursor = await connection.execute(
        "select document from ledgerfold.observations where market = %s order by sequence desc limit %s",
        [market, limit],
        binary=True,
    )
    return [decode(unpack_body(document)) for (document,) in await cursor.fetchall()]
