"""What a reader must know before it queries: which builds are live, and how far the log is covered."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from msgspec import Struct

from ledgerfold.indexer.coverage import Coverage, read_coverage
from ledgerfold.readmodel.builds import Build, read_builds
from ledgerfold.schema.database import Database

T = TypeVar("T")


class State(Struct, frozen=True):
    builds: list[Build]
    coverage: Coverage

    def build(self, projection: str, state: str = "live") -> Build | None:
        return next((each for each in self.builds if (each.projection, each.state) == (projection, state)), None)

    @property
    def revisions(self) -> tuple[object, ...]:
        """Differs whenever something that is served does. A poll that found nothing leaves it as it was."""
        return (
            self.coverage.epoch,
            self.coverage.rewrites,
            tuple(watch.revision for watch in self.coverage.watches.values()),
            tuple((b.id, *(c.revision for c in b.checkpoints.values())) for b in self.builds if b.state == "live"),
        )


async def read_state(database: Database) -> State:
    """Builds come first, so that no checkpoint is seen ahead of the coverage that it folded."""
    return State(await read_builds(database), await read_coverage(database))


def detach(work: Awaitable[T]) -> asyncio.Future[T]:
    """Work that several await through a shield. Its failure is theirs to report, and they may all have left."""
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


class SharedReading(Generic[T]):
    """Answers each caller from a reading that began after it asked. All who ask during one reading share the next."""

    def __init__(self, read: Callable[[], Awaitable[T]]) -> None:
        self._read = read
        self._turn = asyncio.Lock()
        self._next: asyncio.Future[T] | None = None

    async def __call__(self) -> T:
        self._next = self._next or detach(self._take_turn())
        return await asyncio.shield(self._next)

    async def _take_turn(self) -> T:
        async with self._turn:
            self._next = None
            return await self._read()


class States:
    """One state for a whole process, read again only when Postgres has ended a write since."""

    latest: State  # once `fresh` has returned

    def __init__(self, database: Database, on_revision: Callable[[], None] = lambda: None) -> None:
        self._database, self._on_revision = database, on_revision
        self._snapshot: object = None
        self._revisions: object = None
        self.fresh = SharedReading(self._read)

    async def _read(self) -> State:
        # Another server, such as a promoted replica, can repeat a snapshot.
        [snapshot] = await self._database.rows("select pg_current_snapshot()::text, pg_postmaster_start_time()")
        if snapshot != self._snapshot:
            self.latest, self._snapshot = await read_state(self._database), snapshot
            if (revisions := self.latest.revisions) != self._revisions:
                self._revisions = revisions
                self._on_revision()
        return self.latest
