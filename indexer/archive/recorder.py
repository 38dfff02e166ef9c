"""The one way into the archive. It is best effort: a caller is never held up, and never sees an error."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Iterable
from datetime import timedelta
from itertools import islice
from typing import Literal, Self

import msgspec
import psycopg
import structlog

from ledgerfold.indexer.archive.redaction import Redaction
from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.archive.retention import check_retention
from ledgerfold.indexer.archive.settings import DEFAULTS, ArchiveSettings
from ledgerfold.indexer.archive.writing import Entry, insert, row_of
from ledgerfold.schema.backoff import Backoff
from ledgerfold.schema.counters import Tally
from ledgerfold.schema.database import Database, is_passing
from ledgerfold.schema.tasks import all_of, end

logger = structlog.get_logger()

_SAMPLE_EVERY = 3600.0  # seconds
_FLUSH_FOR = 2.0  # seconds; a process has five to stop
_BATCH = 100


class Recorder:
    """Call it from the event loop. Leaving `async with` writes what still waits."""

    def __init__(self, database: Database, settings: ArchiveSettings = DEFAULTS) -> None:
        self._database, self._settings = database, settings
        self.tally = Tally(database)  # of every call, whether or not the archive is on
        self._sent: set[str] = set()
        self._redaction = Redaction((), settings.secrets)
        self._queue: deque[Entry] = deque()  # an entry stays until it is written, so the bounds cover it
        self._queued_bytes = 0
        self._lost: Counter[str] = Counter()  # not yet counted in the database
        self._writer: asyncio.Task[None] | None = None
        self._sampled: set[tuple[str, str, str | None]] = set()
        self._sampled_since = time.monotonic()

    async def __aenter__(self) -> Self:
        await self.tally.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await all_of(self.tally.__aexit__(), self._finish())

    async def _finish(self) -> None:
        if not self._writer:
            return
        try:
            await asyncio.wait([self._writer], timeout=_FLUSH_FOR)
        finally:
            await end(self._writer)
            while self._queue:
                self._lose(self._take().reply, "dropped", "the process is stopping")

    async def written(self) -> None:
        """For a caller that would rather wait than outrun the queue."""
        if self._writer:
            await asyncio.wait([self._writer])

    def conceal(self, secrets: Iterable[str]) -> None:
        """Adds secrets that a server is sent, and so might echo."""
        self._sent.update(secrets)
        self._redaction = Redaction(self._sent, self._settings.secrets)

    def record(
        self, reply: Reply, *, whole: bool = False, retention_days: int | None = None, hold: bool = False
    ) -> None:
        """`whole` lifts the cap on its body. Recording a reply again amends its record."""
        if not self._settings.enabled:
            return
        try:
            if not self._writer or self._writer.done():
                self._writer = asyncio.get_running_loop().create_task(self._write())
            check_retention(retention_days)
            kept_for = timedelta(days=retention_days or self._settings.retention_days)
            params = msgspec.json.encode(reply.request_params, enc_hook=str)
            cap = None if whole else self._settings.max_body_bytes
            self._enqueue(Entry(reply, params, cap, None if hold else reply.collected_at + kept_for))
        except Exception as error:
            self._lose(reply, "failed", error)

    def sample(self, reply: Reply) -> None:
        """For a routine reply: records the first in each hour, of each endpoint and subject."""
        if time.monotonic() >= self._sampled_since + _SAMPLE_EVERY:
            self._sampled, self._sampled_since = set(), time.monotonic()
        if (kind := (reply.source_key, reply.endpoint, reply.subject)) not in self._sampled:
            self._sampled.add(kind)
            self.record(reply)

    def _enqueue(self, entry: Entry) -> None:
        # Half the room is for whole replies alone, so that a storm of errors cannot crowd out what facts rest on.
        share = 1 if entry.cap is None else 0.5
        if (
            len(self._queue) >= self._settings.queue_replies * share
            or self._queued_bytes + entry.size > self._settings.queue_bytes * share
        ):
            return self._lose(entry.reply, "dropped", "the queue is full")
        self._queued_bytes += entry.size
        return self._queue.append(entry)

    def _take(self) -> Entry:
        entry = self._queue.popleft()
        self._queued_bytes -= entry.size
        return entry

    async def _write(self) -> None:
        """Takes all that waits at once, so that it writes faster the further it is behind."""
        while self._queue or self._lost:
            batch = list(islice(self._queue, _BATCH))
            try:
                await self._store(batch)
            except Exception:  # one bad reply must not take the others with it
                for entry in batch:
                    try:
                        await self._store([entry])
                    except Exception as error:
                        self._lose(self._take().reply, "failed", error)
                if not (batch or self._queue):
                    return  # only losses were to be counted. They are logged, and the next write counts them

    async def _store(self, batch: list[Entry]) -> None:
        """Waits out a database that is away."""
        rows = await asyncio.to_thread(lambda: [row_of(entry, self._redaction) for entry in batch])
        backoff = Backoff(longest=3)
        while True:
            try:
                lost = self._lost.copy()
                await insert(self._database, rows, lost)
                break
            except psycopg.Error as error:
                if not (batch and is_passing(error)):
                    raise
                self._warn("Could not archive a reply; retrying", "archive_retry", batch[0].reply, error)
                await backoff.wait()
        self._lost -= lost
        for _ in batch:
            self._take()

    def _lose(self, reply: Reply, how: Literal["dropped", "failed"], reason: object) -> None:
        self._lost[how] += 1
        self._warn("A reply was not archived", f"archive_{how}", reply, reason)

    def _warn(self, message: str, action: str, reply: Reply, reason: object) -> None:
        said = {"source": reply.source_key, "endpoint": reply.endpoint, "reason": str(reason).partition("\n")[0]}
        logger.warning(message, action=action, **{k: self._redaction.of_text(str(v)) for k, v in said.items()})
