"""Running totals. They are kept in the database, so that any API copy can publish what a worker has counted."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, Self, TypeAlias

import psycopg

from ledgerfold.schema.database import Connection, Database
from ledgerfold.schema.tasks import end

Name: TypeAlias = Literal[
    "events_appended",
    "events_folded",
    "rate_limit_retries",
    "replay_outcomes",
    "rebuild_seconds",
    "responses_archived",
    "responses_lost",
    "responses_pruned",
    "rpc_calls",
    "rpc_failures",
    "rpc_seconds",
]
Counters: TypeAlias = Mapping[Name, Mapping[str, float]]  # by label; empty for a name that was never counted

# The upper bounds of each histogram's buckets, in seconds.
BUCKETS: Mapping[Name, tuple[str, ...]] = {
    "rebuild_seconds": ("0.1", "0.5", "1", "5", "15", "60", "300", "900", "3600", "+Inf"),
    "rpc_seconds": ("0.025", "0.05", "0.1", "0.25", "0.5", "1", "2.5", "5", "10", "30", "+Inf"),
}
SUM = "sum"

_WRITE_EVERY = 5.0  # seconds
_LAST_WRITE_WITHIN = 1.0  # seconds; a process has five to stop


async def add(target: Database | Connection, name: Name, amounts: Mapping[str, float]) -> None:
    """In a transaction it holds a row that others want, so it belongs just before the commit."""
    await _add(target, {(name, label): amount for label, amount in amounts.items()})


async def observe(connection: Connection, name: Name, seconds: float) -> None:
    await add(connection, name, _in_buckets(name, seconds))


async def read_counters(database: Database) -> Counters:
    counters: dict[Name, dict[str, float]] = defaultdict(dict)
    for name, label, value in await database.rows("select name, label, value from ledgerfold.counters order by 1, 2"):
        counters[name][label] = value
    return counters


class Tally:
    """Counts what has no commit of its own to go with, and writes it every few seconds and on the way out."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._unwritten: dict[tuple[Name, str], float] = defaultdict(float)
        self._closing = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._writer = asyncio.create_task(self._keep_written())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._closing.set()
        try:
            await asyncio.wait([self._writer], timeout=_LAST_WRITE_WITHIN)
        finally:
            await end(self._writer)

    def add(self, name: Name, label: str, amount: float = 1) -> None:
        self._unwritten[name, label] += amount

    def observe(self, name: Name, label: str, seconds: float) -> None:
        for bucket, amount in _in_buckets(name, seconds).items():
            self.add(name, f"{label} {bucket}", amount)

    async def _keep_written(self) -> None:
        while self._unwritten or not self._closing.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(_WRITE_EVERY):
                    await self._closing.wait()
            if self._unwritten:
                await self._write()

    async def _write(self) -> None:
        """What was sent is never sent again: a write that seems to fail may have committed."""
        try:
            async with self._database.connection() as connection:
                amounts, self._unwritten = self._unwritten, defaultdict(float)
                await _add(connection, amounts)
        except (psycopg.Error, TimeoutError):
            if self._closing.is_set():
                self._unwritten.clear()


def _in_buckets(name: Name, seconds: float) -> dict[str, float]:
    """A histogram's labels end in `SUM`, or in the upper bound of a bucket."""
    return {bound: seconds <= float(bound) for bound in BUCKETS[name]} | {SUM: seconds}


async def _add(target: Database | Connection, amounts: Mapping[tuple[Name, str], float]) -> None:
    """Rows are locked in the order of their keys, which keeps two writers from a deadlock."""
    run = target.rows if isinstance(target, Database) else target.execute
    await run(
        """insert into ledgerfold.counters select * from unnest(%s::text[], %s::text[], %s::float8[]) order by 1, 2
           on conflict (name, label) do update set value = counters.value + excluded.value""",
        [[name for name, _ in amounts], [label for _, label in amounts], list(map(float, amounts.values()))],
    )
