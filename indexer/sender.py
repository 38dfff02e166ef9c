"""Sends one webhook its events: in chain order, one at a time, each until it is taken."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

import msgspec
import psycopg
import structlog
from msgspec.structs import replace

from ledgerfold.indexer import deliveries
from ledgerfold.indexer.coverage import Coverage, Span, read_coverage
from ledgerfold.indexer.deliveries import Cursor
from ledgerfold.indexer.feed import Feed, Filter
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import Position, end_of
from ledgerfold.indexer.webhook import Undelivered, open_session, post, signed
from ledgerfold.schema.backoff import Backoff
from ledgerfold.schema.database import Database, Fenced, reason_of
from ledgerfold.schema.leases import Lease
from ledgerfold.schema.signals import Signals
from ledgerfold.schema.tasks import all_of

if TYPE_CHECKING:
    from aiohttp import ClientSession

logger = structlog.get_logger()

_PAGE = 100

ItemOf: TypeAlias = Callable[[RawEvent], object]
# How far a contract's feed, or that of all, is whole: a child's first events must not end up behind the cursor.
Horizon: TypeAlias = Callable[[Coverage, str | None], Awaitable[Position]]


@dataclass(frozen=True)
class Webhook:
    name: str
    endpoint: Endpoint
    keys: tuple[bytes, ...] = field(repr=False)  # several while a secret is being replaced
    wanted: Filter = field(default_factory=Filter)
    from_ledger: int | None = None
    patience: float = 15  # seconds, as are the next two
    first_backoff: float = 1
    longest_backoff: float = 300


async def send_to(
    webhooks: Sequence[Webhook], item_of: ItemOf, horizon: Horizon, database: Database, signals: Signals
) -> None:
    """Runs until it is cancelled. Each webhook has its own lease, so none waits for another."""
    await deliveries.record(database, {each.name: each.wanted.contract for each in webhooks})
    senders = {each.name: _Sender(each, item_of, horizon, database, signals) for each in webhooks}
    await all_of(*(Lease(database, f"webhook:{name}").run(sender.run) for name, sender in senders.items()))
    await asyncio.Event().wait()  # with no webhooks, it still must not end the worker


class _Sender:
    def __init__(
        self, webhook: Webhook, item_of: ItemOf, horizon: Horizon, database: Database, signals: Signals
    ) -> None:
        self._webhook, self._name, self._item_of, self._horizon = webhook, webhook.name, item_of, horizon
        self._database, self._signals, self._feed = database, signals, Feed(database)
        self._backoff = Backoff(webhook.longest_backoff, webhook.first_backoff)

    async def run(self) -> None:
        async with open_session() as session:
            while True:
                committed = self._signals.upcoming()
                try:
                    with suppress(Fenced):
                        if not await self._advance(session):
                            await committed.wait()
                except Undelivered as failure:
                    await self._back_off(failure)
                except psycopg.OperationalError as error:  # so that it is not taken for a fault of the receiver's
                    logger.warning("The database failed; retrying", action="database_failed", reason=reason_of(error))
                    await asyncio.sleep(1)

    async def _advance(self, session: "ClientSession") -> bool:
        """Whether the cursor moved."""
        coverage, cursor = await read_coverage(self._database), await deliveries.read_cursor(self._database, self._name)
        if coverage.halt:  # what is logged may be about to be orphaned
            return False
        if not cursor:
            if start := self._start(coverage):
                await deliveries.move(self._database, self._name, None, Cursor(start, start, coverage.epoch))
            return bool(start)
        span = Span(cursor.through, await self._horizon(coverage, self._webhook.wanted.contract))
        events: list[RawEvent] = []
        if span.size:
            events, span = await self._feed.search(self._webhook.wanted, span, _PAGE)
        # Read last, so that all that was read before is known to be of one chain.
        cuts = await deliveries.read_cuts(self._database)
        if (rewound := cursor.after_reorgs(cuts)) != cursor or coverage.epoch != cursor.epoch:
            await deliveries.move(self._database, self._name, cursor, rewound)
            return True
        for event in events:
            await self._send(session, event, cuts)
            cursor = await self._move(cursor, event.id)
        if cursor.through < span.through:
            await self._move(cursor, span.through)
        return bool(span.size)

    def _start(self, coverage: Coverage) -> Position | None:
        """By default after the node's tip, so that a first catch-up does not send a week of events."""
        if self._webhook.from_ledger:
            return end_of(self._webhook.from_ledger - 1)
        tips = [watch.latest_ledger for watch in coverage.watches.values() if watch.polled and watch.latest_ledger]
        return end_of(max(tips)) if tips else None

    async def _move(self, cursor: Cursor, through: Position) -> Cursor:
        await deliveries.move(self._database, self._name, cursor, moved := replace(cursor, through=through))
        return moved

    async def _send(self, session: "ClientSession", event: RawEvent, cuts: Mapping[int, Position]) -> None:
        # The last reorg that reached back to this position. A later one that did not must not change the id of a retry.
        epoch = max((epoch for epoch, cut in cuts.items() if cut < event.id), default=0)
        body = msgspec.json.encode({"type": "event.logged", "timestamp": event.closed_at, "data": self._item_of(event)})
        headers = signed(f"{self._name}_{event.id}_{epoch}", body, self._webhook.keys)
        await post(self._webhook.endpoint, body, self._webhook.patience, headers=headers, session=session)
        self._backoff.reset()

    async def _back_off(self, failure: Undelivered) -> None:
        logger.warning("A webhook failed; retrying", action="webhook_failed", webhook=self._name, reason=str(failure))
        with suppress(psycopg.OperationalError):  # the next attempt says it again
            await deliveries.note_error(self._database, self._name, str(failure))
        await self._backoff.wait(at_least=min(failure.retry_after, self._webhook.longest_backoff))
