"""Workers share the polling by lanes: runs of the operator's list, each under a lease of its own."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import psycopg

from ledgerfold.indexer.coverage import ALL, POLLER, Coverage, read_coverage
from ledgerfold.indexer.stellar.pager import MAX_CONTRACTS
from ledgerfold.indexer.streams import plan_streams
from ledgerfold.schema.database import Database
from ledgerfold.schema.leases import Lease, Share
from ledgerfold.schema.signals import Bell
from ledgerfold.schema.tasks import first_of

_MOST_LANES = 16
_LOOK_EVERY = 1.0


def lane_of(coverage: Coverage, contract: str) -> int:
    """As many as fit one request share a lane. Children are in the first, and so is everything beside `all`."""
    if ALL in coverage.watches and coverage.watches[ALL].polled:
        return 0
    return (coverage.watches[contract].rank or 0) // MAX_CONTRACTS % _MOST_LANES


class Lanes:
    """The lanes that one worker holds. It has one poller for them all, which plans again as they come and go."""

    def __init__(self, database: Database, share: Share) -> None:
        self._database, self._share = database, share
        self._held: set[int] = set()
        self._changed = Bell()

    def plan(self, coverage: Coverage) -> list[list[str]]:
        return plan_streams(coverage, lambda contract: lane_of(coverage, contract) in self._held)

    async def run(self, poll: Callable[[], Awaitable[None]]) -> None:
        await first_of(self._contend_from(0), self._while_any_is_held(poll))

    async def _while_any_is_held(self, poll: Callable[[], Awaitable[None]]) -> None:
        while True:
            while not self._held:
                await self._changed.upcoming().wait()
            await first_of(poll(), self._until_none_is_held())

    async def _until_none_is_held(self) -> None:
        while self._held:
            await self._changed.upcoming().wait()

    async def _contend_from(self, lane: int) -> None:
        """Asks for this lane's lease, and for each later one's once the list is long enough to reach it."""
        # The first is never taken from a live worker, so that a second worker takes the folding instead.
        lease = Lease(self._database, f"{POLLER}:{lane}" if lane else POLLER, self._share, movable=bool(lane))
        await first_of(lease.run(partial(self._hold, lane)), self._contend_once_needed(lane + 1))

    async def _contend_once_needed(self, lane: int) -> None:
        while not await self._is_needed(lane):  # noqa: ASYNC110 - another worker may record a longer list
            await asyncio.sleep(_LOOK_EVERY)
        await self._contend_from(lane)

    async def _is_needed(self, lane: int) -> bool:
        with suppress(psycopg.OperationalError):
            coverage = await read_coverage(self._database)
            return any(lane_of(coverage, each) >= lane for each in coverage.watches)
        return False

    async def _hold(self, lane: int) -> None:
        self._held.add(lane)
        self._changed.wake()
        try:
            await asyncio.Event().wait()
        finally:
            self._held.remove(lane)
            self._changed.wake()
