"""Alerts on their way to the webhook: in order, and again and again until it takes them."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import NoReturn

import msgspec
import psycopg
import structlog

from ledgerfold.indexer.markets.alerts import Alert, message
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.webhook import Undelivered, post
from ledgerfold.schema.backoff import Backoff
from ledgerfold.schema.database import Connection, Database, reason_of
from ledgerfold.schema.signals import Bell

logger = structlog.get_logger()

_LOOK_EVERY = 5.0  # seconds, for what another process left behind
# A cycle's alerts go together, so they wait for its end.
_TAKE_OLDEST = """
    with oldest as (
        select id, a.cycle from ledgerfold.alerts a, ledgerfold.observer o
        where a.cycle is distinct from o.cycle or o.ended_at is not null order by id limit 1
    )
    delete from ledgerfold.alerts a using oldest where a.id = oldest.id or a.cycle = oldest.cycle
    returning a.rank, a.alert"""


async def store(connection: Connection, alert: Alert, cycle: int | None = None, rank: int = 0) -> None:
    await connection.execute(
        "insert into ledgerfold.alerts (cycle, rank, alert) values (%s, %s, %s)",
        [cycle, rank, msgspec.json.encode(alert).decode()],
    )


class Outbox(Bell):
    def __init__(self, database: Database, webhook: Endpoint) -> None:
        super().__init__()
        self._database, self._webhook = database, webhook
        self._held: deque[Alert] = deque()

    def hold(self, alert: Alert) -> None:
        """For an alert that must go out even though the database may be away."""
        self._held.append(alert)
        self.wake()

    async def keep_delivering(self) -> NoReturn:
        backoff = Backoff(longest=60)
        while True:
            news = self.upcoming()
            if not await self.deliver():
                await backoff.wait()
                continue
            backoff.reset()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_EVERY):
                    await news.wait()

    async def deliver(self) -> bool:
        """Sends all that it can. False if the webhook failed."""
        try:
            try:
                while self._held:
                    async with self._database.connection() as connection:
                        await store(connection, self._held[0])
                    self._held.popleft()
                while await self._send_oldest():
                    pass
            except psycopg.Error as error:
                logger.debug("Stored alerts are out of reach", action="alerts_unread", reason=reason_of(error))
                while self._held:
                    await post(self._webhook, message([self._held[0]]))
                    self._held.popleft()
        except Undelivered as error:
            logger.warning("An alert was not delivered", action="alert_undelivered", reason=str(error))
            return False
        return True

    async def _send_oldest(self) -> bool:
        """The deletion commits only after the delivery, and the lock keeps another worker from overtaking it."""
        async with self._database.transaction() as connection:
            await connection.execute("select pg_advisory_xact_lock('ledgerfold.alerts'::regclass::bigint)")
            if rows := await (await connection.execute(_TAKE_OLDEST)).fetchall():
                await post(self._webhook, message([msgspec.json.decode(text, type=Alert) for _, text in sorted(rows)]))
        return bool(rows)
