"""Reads that go to a streaming replica when it can give what the primary would, and otherwise to the primary."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple, NoReturn, TypeVar
from weakref import WeakKeyDictionary

import psycopg
import structlog
from psycopg.errors import InvalidSchemaName

from ledgerfold.schema.database import CLUSTER, TIMELINE, Connection, Database, reason_of
from ledgerfold.schema.tasks import end

logger = structlog.get_logger()

T = TypeVar("T")

LAG_PATIENCE = 0.1  # seconds that a read waits for replay
ANSWER_PATIENCE = 2.0  # and for its whole answer
_RETRY_EVERY = 0.5

# A commit is flushed before it is visible, unless it is asynchronous. The insert position covers those too, but an idle
# primary may not send that far for a long time.
_PRIMARY = f"""
    select {CLUSTER}, current_database(), ('x' || {TIMELINE})::bit(32)::int, case
        when pg_is_in_recovery() then '0/0'
        when current_setting('synchronous_commit') = 'off' then pg_current_wal_insert_lsn()
        else pg_current_wal_flush_lsn() end - '0/0'"""
_WHICH_DATABASE = f"select {CLUSTER}, current_database()"
# The control file names a timeline too, but only catches up with a switch some minutes later.
_REPLICA = f"{_WHICH_DATABASE}, ledgerfold.followed_timeline(), coalesce(pg_last_wal_replay_lsn() - '0/0', 0)"


class _Reach(NamedTuple):
    """How far a server's WAL goes. An offset in another cluster or timeline proves nothing."""

    cluster: int
    database: str
    timeline: int | None
    offset: int

    def includes(self, other: "_Reach") -> bool:
        return self[:3] == other[:3] and self.offset >= other.offset


class _Unfit(Exception):
    """Why the replica cannot answer."""


class _Replica(Database):
    def keep_to(self, history: str) -> None:
        """Its connections may lead to several servers, and each is compared with the primary."""


class ReplicaReads(Database):
    """Shows all that the primary had committed at the last `advance`. Only `run` and `rows` use the replica.

    After one failure all reads go to the primary, with no wait, until `watch` finds the replica fit again.
    """

    def __init__(self, primary: Database, conninfo: str, size: int, timeout: float | None) -> None:
        self._primary, self._replica = primary, _Replica(conninfo, role="ledgerfold api", size=size)
        self._patience = min(ANSWER_PATIENCE, timeout / 2) if timeout else ANSWER_PATIENCE
        self._needed: _Reach | None = None
        self._reached: WeakKeyDictionary[Connection, _Reach] = WeakKeyDictionary()
        self._ending: set[asyncio.Task[None]] = set()
        self._reason: str | None = None  # the last that was logged
        self.is_fit = False
        self.answered = Counter(replica=0, primary=0)  # queries, by who was left to answer them

    async def advance(self) -> None:
        [reach] = await self._primary.rows(_PRIMARY)
        self._needed = _Reach(*reach)

    async def watch(self) -> NoReturn:
        """Holds the replica's pool open."""
        async with self._replica:
            try:
                while True:
                    if self._needed and not self.is_fit:
                        await self._try_again()
                    await asyncio.sleep(_RETRY_EVERY)
            finally:
                self.is_fit = False
                await asyncio.gather(*self._ending)

    async def _try_again(self) -> None:
        async def probe() -> None:  # outside the pool, so that a refusal comes with the server's own reason
            async with await self._replica.connect() as connection:
                await self._await_replay(connection)

        with suppress(_Unfit):
            await self._attempt(probe(), psycopg.Error)
            self.is_fit, self._reason = True, None
            logger.info("Reading from the replica", action="replica_fit")

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        async with self._primary.connection() as connection:
            yield connection

    def keep_to(self, history: str) -> None:
        self._primary.keep_to(history)

    async def run(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        async def on_replica(connection: Connection) -> T:
            await self._await_replay(connection)
            return await work(connection)

        if self.is_fit:
            with suppress(_Unfit):  # a conflict with recovery is an operational error too
                found = await self._attempt(self._replica.run(on_replica), psycopg.OperationalError)
                self.answered["replica"] += 1
                return found
        self.answered["primary"] += 1
        return await self._primary.run(work)

    async def _attempt(self, work: Awaitable[T], failure: type[psycopg.Error]) -> T:
        """In a task of its own, because cancelling a query waits for the server, which may have frozen."""
        task = asyncio.ensure_future(work)
        try:
            await asyncio.wait([task], timeout=self._patience)
            if task.done():
                return task.result()
            reason = f"it did not answer within {self._patience:g} s"
        except failure as error:
            reason = reason_of(error)
        except _Unfit as unfit:
            reason = str(unfit)
        finally:
            if not task.done():
                self._ending.add(ending := asyncio.create_task(end(task)))
                ending.add_done_callback(self._ending.discard)
        if reason != self._reason:
            logger.warning("Reading from the primary instead of the replica", action="replica_unfit", reason=reason)
        self.is_fit, self._reason = False, reason
        raise _Unfit(reason)

    async def _await_replay(self, connection: Connection) -> None:
        needed, began = self._needed, time.monotonic()
        assert needed
        reached = self._reached.get(connection)
        while not (reached and reached.includes(needed)):
            self._reached[connection] = reached = await _reach_of(connection)
            if reason := _mismatch(reached, needed):
                await self._refuse(connection, reason)
            if reached.offset < needed.offset:
                if (waited := time.monotonic() - began) > LAG_PATIENCE:
                    await self._refuse(connection, "it lags behind the primary")
                await asyncio.sleep(max(0.001, waited / 4))

    async def _refuse(self, connection: Connection, reason: str) -> NoReturn:
        del self._reached[connection]
        await connection.close()  # a balancer may lead the next one to a better replica
        raise _Unfit(reason)


async def _reach_of(replica: Connection) -> _Reach:
    try:
        [reach] = await (await replica.execute(_REPLICA)).fetchall()
    except InvalidSchemaName:  # it is the wrong database, or has not replayed the migrations yet
        [(cluster, database)] = await (await replica.execute(_WHICH_DATABASE)).fetchall()
        return _Reach(cluster, database, timeline=None, offset=0)
    return _Reach(*reach)


def _mismatch(replica: _Reach, primary: _Reach) -> str | None:
    if replica.cluster != primary.cluster:
        return "DATABASE_READ_URL names another cluster, and not a streaming replica of the primary"
    if replica.database != primary.database:
        return f"DATABASE_READ_URL names the database {replica.database}, and the primary's is {primary.database}"
    if primary.timeline is None:
        return "DATABASE_URL names a server that is in recovery"
    if replica.timeline is None:
        return "it is not streaming from a primary, or the owner of Ledgerfold's tables needs pg_read_all_stats"
    if replica.timeline != primary.timeline:
        return f"it is on timeline {replica.timeline}, and the primary on {primary.timeline}"
    return None
