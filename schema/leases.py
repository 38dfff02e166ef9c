"""One holder for each job, however many workers run.

A lease only saves duplicated work. What keeps two holders from corrupting anything is the fence on each commit.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import NoReturn, TypeVar
from uuid import uuid4

import psycopg

from ledgerfold.schema.database import Database
from ledgerfold.schema.tasks import first_of

T = TypeVar("T")

TERM = timedelta(seconds=4)
RENEW_EVERY = 1.0
_ASK_EVERY = 0.25


class _Lost(Exception):
    pass


class Share:
    """The leases of one worker that count as its load."""

    def __init__(self) -> None:
        self.holder = uuid4()
        self.turn = asyncio.Lock()  # each claim must count those before it, or two workers would swap all their jobs


class Lease:
    def __init__(
        self,
        database: Database,
        job: str,
        share: Share | None = None,
        *,
        movable: bool = False,
        pinned_by: str | None = None,
    ) -> None:
        """A movable job is also taken from a worker whose share is two larger, except while `pinned_by` is held."""
        self._database, self._share, self._movable = database, share or Share(), movable
        self._claim = {"job": job, "holder": self._share.holder, "term": TERM, "pinned_by": pinned_by}

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Does the work while holding the lease. If another takes it, the work is cancelled and later begun again."""
        try:
            while True:
                while not await self._ask():  # noqa: ASYNC110 - the holder is another process
                    await asyncio.sleep(_ASK_EVERY)
                with suppress(_Lost):
                    return await first_of(work(), self._keep())
        finally:
            await self._release()

    async def _ask(self) -> bool:
        async with self._share.turn:
            return await self._take(waiting=True)

    async def _keep(self) -> NoReturn:
        await asyncio.sleep(RENEW_EVERY)
        while await self._take(waiting=False):  # noqa: ASYNC110
            await asyncio.sleep(RENEW_EVERY)
        raise _Lost

    async def _take(self, *, waiting: bool) -> bool:
        try:
            return bool(
                await self._database.rows(
                    """insert into ledgerfold.leases values (%(job)s, %(holder)s, now() + %(term)s)
                       on conflict (job) do update set holder = excluded.holder, expires_at = excluded.expires_at
                       where leases.holder = excluded.holder or leases.expires_at < now() or %(may_move)s and (
                           select count(*) filter (where l.holder = leases.holder)
                                   > count(*) filter (where l.holder = excluded.holder) + 1
                               and count(*) filter (where l.job = %(pinned_by)s) = 0
                           from ledgerfold.leases l where l.expires_at > now())
                       returning 1""",
                    self._claim | {"may_move": waiting and self._movable},
                )
            )
        except psycopg.OperationalError:
            return not waiting  # a holder works on while the database is away

    async def _release(self) -> None:
        with suppress(psycopg.Error, TimeoutError):  # it expires by itself
            async with asyncio.timeout(1):
                await self._database.rows(
                    "delete from ledgerfold.leases where (job, holder) = (%(job)s, %(holder)s)", self._claim
                )


async def held_jobs(database: Database) -> list[str]:
    rows = await database.rows("select job from ledgerfold.leases where expires_at > now() order by job")
    return [job for (job,) in rows]
