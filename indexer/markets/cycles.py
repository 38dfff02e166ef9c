"""Whose turn it is to observe, and asking for a cycle from another process."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Literal, Self

import msgspec
from msgspec import UNSET, Struct, UnsetType

from ledgerfold.indexer.markets.alerts import Alert
from ledgerfold.indexer.markets.observations import Failed, Observation
from ledgerfold.schema.database import Connection, Database, Fenced
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.signals import notify

JOB = "observer"  # the lease of the worker that keeps the schedule and answers requests
PATIENCE = 100.0  # seconds: a cycle that is under way, and then the caller's own

_LOOK_EVERY = 0.1  # seconds


class NoCycle(LedgerfoldError):
    """The cycle that was asked for did not run, or did not end in time."""


class Result(Struct, rename="camel"):
    id: str
    status: Literal["ok", "failed"]
    attempts: int
    duration_ms: int
    safety_score: int | UnsetType | None = UNSET
    error: str | UnsetType = UNSET

    @classmethod
    def of(cls, run: Observation) -> Self:
        if isinstance(run, Failed):
            return cls(run.market, "failed", run.attempts, run.duration_ms, error=run.error.message)
        return cls(run.market, "ok", run.attempts, run.duration_ms, run.published.safety_score)


class Report(Struct, rename="camel", omit_defaults=True):
    ran: int
    ok: int
    failed: int
    results: list[Result]
    total_ms: int
    alerts: list[Alert] = []

    @classmethod
    def of(cls, results: list[Result], alerts: list[Alert], total_ms: int) -> Self:
        ok = sum(each.status == "ok" for each in results)
        return cls(len(results), ok, len(results) - ok, results, total_ms, alerts)


async def request_cycle(database: Database, patience: float = PATIENCE) -> bytes:
    """Queues a cycle for a worker, and returns its report: `{ran, ok, failed, results, totalMs, alerts?}` as JSON."""
    async with database.transaction() as connection:
        cursor = await connection.execute(
            """insert into ledgerfold.cycle_requests (expires_at)
               select now() + %s from ledgerfold.leases where job = %s and expires_at > now() returning id""",
            [timedelta(seconds=patience), JOB],
        )
        if not (request := await cursor.fetchone()):
            raise NoCycle("No worker runs the risk registry. Start one with RISK_RPC_URL and RISK_HORIZON_URL set.")
        await notify(connection)
    answer = "delete from ledgerfold.cycle_requests where id = %s and report is not null returning report"
    with suppress(TimeoutError):
        async with asyncio.timeout(patience):
            while not (rows := await database.rows(answer, request)):  # noqa: ASYNC110 - another process answers
                await asyncio.sleep(_LOOK_EVERY)
            return str(rows[0][0]).encode()
    raise NoCycle(f"No cycle ended within {patience:g} s. See the worker's log.")


async def is_due(database: Database, interval: float) -> bool:
    """The schedule is in the database, so a restart or a takeover neither skips a cycle nor adds one."""
    [(due,)] = await database.rows(
        """select ended_at is null or began_at + %s <= now()
               or exists (select from ledgerfold.cycle_requests where report is null and expires_at > now())
           from ledgerfold.observer""",
        [timedelta(seconds=interval)],
    )
    return bool(due)


async def last_stored(database: Database) -> int:
    [(cycle,)] = await database.rows("select stored from ledgerfold.observer")
    return int(cycle)


async def begin(connection: Connection) -> int:
    """Numbers a new cycle, which fences off any earlier one and takes on every request that waits."""
    cursor = await connection.execute(
        "update ledgerfold.observer set cycle = cycle + 1, began_at = now(), ended_at = null returning cycle"
    )
    [(cycle,)] = await cursor.fetchall()
    await connection.execute("delete from ledgerfold.cycle_requests where expires_at < now()")
    await connection.execute("update ledgerfold.cycle_requests set cycle = %s where report is null", [cycle])
    return int(cycle)


async def fence(connection: Connection, cycle: int) -> None:
    """No other cycle can begin until this transaction ends."""
    cursor = await connection.execute("select from ledgerfold.observer where cycle = %s for update", [cycle])
    if not cursor.rowcount:
        raise Fenced


async def finish(connection: Connection, cycle: int, report: Report, *, stored: bool) -> None:
    await fence(connection, cycle)
    await connection.execute(
        "update ledgerfold.observer set ended_at = now(), stored = case when %s then cycle else stored end", [stored]
    )
    await connection.execute(
        "update ledgerfold.cycle_requests set report = %s where cycle = %s",
        [msgspec.json.encode(report).decode(), cycle],
    )
    await notify(connection)
