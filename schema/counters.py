"""Running totals. They are kept in the database, so that any API copy can publish what a worker has counted."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal, TypeAlias

from ledgerfold.schema.database import Connection, Database

Name: TypeAlias = Literal[
    "rate_limit_retries",
    "replay_outcomes",
    "rebuild_seconds",
    "responses_archived",
    "responses_lost",
    "responses_pruned",
]
Counters: TypeAlias = Mapping[Name, Mapping[str, float]]  # by label; empty for a name that was never counted

BUCKETS = ("0.1", "0.5", "1", "5", "15", "60", "300", "900", "3600", "+Inf")  # in seconds
SUM = "sum"


async def add(target: Database | Connection, name: Name, amounts: Mapping[str, float]) -> None:
    """Rows are locked in the order of their labels, which keeps two writers from a deadlock."""
    run = target.rows if isinstance(target, Database) else target.execute
    await run(
        """insert into ledgerfold.counters select %s, * from unnest(%s::text[], %s::float8[]) order by 2
           on conflict (name, label) do update set value = counters.value + excluded.value""",
        [name, list(amounts), list(map(float, amounts.values()))],
    )


async def observe(connection: Connection, name: Name, seconds: float) -> None:
    """Adds to a histogram, whose labels are `SUM` and the upper bound of each bucket."""
    await add(connection, name, {bound: seconds <= float(bound) for bound in BUCKETS} | {SUM: seconds})


async def read_counters(database: Database) -> Counters:
    counters: dict[Name, dict[str, float]] = defaultdict(dict)
    for name, label, value in await database.rows("select name, label, value from ledgerfold.counters"):
        counters[name][label] = value
    return counters
