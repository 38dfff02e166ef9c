"""Events a second, from the newest part of the log. It reads a bounded number of rows, however long the log is."""

import math
from typing import NamedTuple

from ledgerfold.schema.database import Database

MOST_EVENTS = 10_000
_MOST_POINTS = 60


class Rate(NamedTuple):
    until: int  # Unix seconds, by the chain's clock. It holds since the rate before it
    per_second: float


async def recent_rates(database: Database) -> list[Rate]:
    """Each runs from one ledger's close to another's, so a steady chain gives a level line."""
    closes = await database.rows(
        """select extract(epoch from closed_at)::bigint, count(*)
           from (select closed_at from ledgerfold.log order by position desc limit %s) newest
           group by closed_at order by closed_at""",
        [MOST_EVENTS],
    )
    stride = math.ceil(len(closes) / _MOST_POINTS) or 1
    rates = []
    for end in reversed(range(len(closes) - 1, stride - 1, -stride)):  # the oldest, which may be cut, is never counted
        since, until = closes[end - stride][0], closes[end][0]
        events = sum(count for _, count in closes[end - stride + 1 : end + 1])
        rates.append(Rate(until, events / max(1, until - since)))
    return rates
