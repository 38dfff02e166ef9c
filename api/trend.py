"""The lag over the last hour. The database holds only the present one, so each process keeps its own samples."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple, NoReturn

import psycopg

from ledgerfold.readmodel.status import Status

SAMPLE_EVERY = 5.0
_MOST_SAMPLES = 720


class Sample(NamedTuple):
    at: float
    ledgers_behind: int | None  # unknown while the database, the worker or the node is away


def sample_of(status: Status | None) -> Sample:
    is_heard = status and status.worker_alive and not any(each.error and not each.open_gaps for each in status.polled)
    return Sample(time.time(), status.ledgers_behind(status.polled) if status and is_heard else None)


class LagTrend:
    def __init__(self, read_status: Callable[[], Awaitable[Status]]) -> None:
        self._read_status = read_status
        self.samples: deque[Sample] = deque(maxlen=_MOST_SAMPLES)

    async def keep(self) -> NoReturn:
        await asyncio.sleep(1)  # for the migration, and the worker's first poll
        while True:
            try:
                status = await self._read_status()
            except (psycopg.Error, TimeoutError):
                status = None
            self.samples.append(sample_of(status))
            await asyncio.sleep(SAMPLE_EVERY)
