"""Checks a read model against a fresh fold of the log.

The live rows and their checkpoints are copied in one short snapshot, so a worker may go on folding or swap builds.
The copy and the fresh fold are temporary tables, and Postgres compares them, so memory stays flat.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from psycopg.sql import SQL, Identifier

from ledgerfold.indexer.audit.verdicts import Verdict
from ledgerfold.indexer.coverage import Coverage, read_coverage
from ledgerfold.indexer.log import Log
from ledgerfold.readmodel import scratch
from ledgerfold.readmodel.builds import Build, live_build, names
from ledgerfold.readmodel.deployments import is_outdated
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.projector import Projector
from ledgerfold.readmodel.tables import Table
from ledgerfold.schema.database import Connection, Database
from ledgerfold.schema.snapshots import OneConnection, snapshot

_LIVE_QUARANTINE = Identifier("pg_temp", "the live quarantine")


def show(value: object) -> str:
    """As JSON, so that a type is plain and text from the chain stays on its line."""
    return msgspec.json.encode(value).decode()


def name_row(projection: str, table: str, contract: str, key: dict[str, Any]) -> str:
    columns = ", ".join(f"{column}={show(value)}" for column, value in key.items())
    return f"{projection}.{table} of {contract}, row {columns}"


async def check_read_model(log: Log, projection: Projection) -> Verdict:
    subject = f"read model {projection.name}"
    async with _session(log.database) as connection:
        async with snapshot(OneConnection(connection)) as instant:
            if not (live := await live_build(instant, projection.name)):
                return Verdict(subject, "unverifiable", "It is not built yet. Run a worker, or `ledgerfold reindex`.")
            coverage = await read_coverage(instant)
            if obstacle := _obstacle(projection, live, coverage):
                return Verdict(subject, "unverifiable", obstacle)
            rows = await _copy(connection, live)
        fresh = await scratch.create_scratch(connection, projection)
        async with Projector(log, projection, fresh, scratch.ScratchStore(log.database, fresh, connection)) as folding:
            quarantined = await folding.retrace(live.checkpoints, coverage)
        if obstacle := _obstacle(projection, live, await read_coverage(log.database)):  # it may have arisen meanwhile
            return Verdict(subject, "unverifiable", obstacle)
        if difference := await _first_difference(connection, fresh) or _in_checkpoints(live, coverage, quarantined):
            return Verdict(subject, "differs", difference)
    return Verdict(subject, "passed", f"{rows:,} rows and the quarantine equal a fresh fold of the log.")


@asynccontextmanager
async def _session(database: Database) -> AsyncIterator[Connection]:
    """A connection that keeps its temporary tables, and leaves none behind.

    Through a pooler only a transaction does that. Elsewhere none is held, because a long one keeps vacuum waiting.
    """
    async with await database.connect() as connection:
        [(server,)] = await (await connection.execute("select pg_backend_pid()")).fetchall()
        if server == connection.info.backend_pid:  # a pooler makes up the one that it tells its client
            yield connection
            return
        async with connection.transaction(force_rollback=True):
            await connection.execute("set transaction isolation level repeatable read")
            yield connection


def _obstacle(projection: Projection, live: Build, coverage: Coverage) -> str | None:
    """Why a fresh fold could differ from honest rows."""
    reindex = f"`ledgerfold reindex {projection.name}`"
    if (live.version, live.fingerprint) != (projection.version, projection.fingerprint):
        return f"Other code built its tables, as version {live.version}. Verify with that code, or run {reindex}."
    filled = (coverage.skipped_with_children(name, at.span) < at.skipped for name, at in live.checkpoints.items())
    if is_outdated(live.checkpoints, coverage, projection.name) or any(filled):
        return f"The log or its settings changed behind its checkpoints. Let a worker rebuild it, or run {reindex}."
    return None


def _copy_of(table: Table) -> Identifier:
    return Identifier("pg_temp", f"live {table.name} copy")


async def _copy(connection: Connection, live: Build) -> int:
    """Returns the number of rows."""
    copy, rows = SQL("create table {} as select * from {}"), 0
    for table in live.tables:
        rows += (await connection.execute(copy.format(_copy_of(table), live.name_of(table)))).rowcount
    await connection.execute(
        SQL("create table {} as select * from ledgerfold.quarantine where build = {}").format(_LIVE_QUARANTINE, live.id)
    )
    await connection.execute(SQL("update {} set build = 0").format(_LIVE_QUARANTINE))
    return rows


async def _first_difference(connection: Connection, fresh: Build) -> str | None:
    for table in fresh.tables:
        if pair := await _differing(connection, _copy_of(table), fresh.name_of(table), ("deployment", *table.key)):
            row = pair[0] or pair[1]
            found = await connection.execute(
                "select address from ledgerfold.contracts where id = %s", [row["deployment"]]
            )
            (contract,) = await found.fetchone() or (f"the unknown deployment {row['deployment']}",)
            key = {column: row[column] for column in table.key}
            return f"{name_row(fresh.projection, table.name, contract, key)}: {_how(*pair)}"
    if pair := await _differing(connection, _LIVE_QUARANTINE, scratch.QUARANTINE, ("event_id",)):
        row = pair[0] or pair[1]
        return f"The quarantine of {fresh.projection} for {row['contract']}, event {row['event_id']}: {_how(*pair)}"
    return None


async def _differing(
    connection: Connection, live: Identifier, fresh: Identifier, key: tuple[str, ...]
) -> tuple[Any, ...] | None:
    """The first row in key order that differs, as each side has it. No column has a capital, as the aliases do."""
    query = SQL(
        """select to_json("Live"), to_json("Fresh") from {live} "Live" full join {fresh} "Fresh" using ({key})
           where "Live"::text is distinct from "Fresh"::text order by {key} limit 1"""
    )
    return await (await connection.execute(query.format(live=live, fresh=fresh, key=names(key)))).fetchone()


def _how(live: dict[str, Any] | None, fresh: dict[str, Any] | None) -> str:
    if live is None or fresh is None:
        return "it is missing, and a fresh fold has it." if fresh else "it is extra: a fresh fold has no such row."
    for column in [*fresh, *live]:
        if (ours := show(live.get(column))) != (folded := show(fresh.get(column))):
            return f"{column} is {ours}, and a fresh fold gives {folded}."
    return "the table's columns are not those that the projection declares."


def _in_checkpoints(live: Build, coverage: Coverage, quarantined: dict[str, int]) -> str | None:
    for contract, checkpoint in live.checkpoints.items():
        name, covered = f"The checkpoint of {live.projection} for {contract}", coverage.of(contract)
        if covered and checkpoint.span.through > covered.through:
            return f"{name} is at {checkpoint.span.through}, and the log ends at {covered.through}."
        if checkpoint.quarantined != (count := quarantined.get(contract, 0)):
            return f"{name} counts {checkpoint.quarantined} quarantined events, and a fresh fold gives {count}."
    return None
