"""Drives a real worker inside the test's own event loop."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import msgspec
from psycopg.sql import SQL

from ledgerfold.indexer import stored, watchlist
from ledgerfold.indexer.coverage import Coverage, read_coverage
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.poller import PollSettings
from ledgerfold.indexer.simulator import Chain
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.readmodel import builds
from ledgerfold.readmodel.deployments import deployments
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.projector import Progress
from ledgerfold.readmodel.rebuild import reindex
from ledgerfold.readmodel.tables import Row
from ledgerfold.readmodel.token import token
from ledgerfold.readmodel.worker import run_worker
from ledgerfold.schema.database import Database

R = TypeVar("R", bound=Row)


async def until(condition: Callable[[], Any]) -> Any:
    """Waits for a condition, plain or async, and returns what it gave."""
    async with asyncio.timeout(60):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.01)


class Indexer:
    """Set `projections`, `watch` some contracts, close ledgers on the chain, then `catch_up` and read `rows`."""

    def __init__(self, database: Database, chain: Chain, url: str) -> None:
        self.database, self.chain = database, chain
        self.endpoint = Endpoint(url)
        self.projections: list[Projection] = [token]
        self.settings = PollSettings(interval=0.01, max_backoff=0.02)
        self.worker: asyncio.Task[None] | None = None

    def configure(self, **settings: Any) -> None:
        self.settings = msgspec.structs.replace(self.settings, **settings)

    async def watch(
        self, wanted: Mapping[str, Sequence[str]], settings: Mapping[str, Mapping[str, str]] | None = None
    ) -> None:
        await watchlist.record(self.database, wanted, settings)

    def start(self) -> None:
        self.worker = asyncio.create_task(self._work())

    async def _work(self) -> None:
        async with Database(self.database.conninfo, role="worker") as own:
            await run_worker(own, self.endpoint, {}, self.projections, self.settings)

    async def stop(self) -> None:
        if worker := self.worker:
            self.worker = None
            worker.cancel()
            with suppress(asyncio.CancelledError):
                await worker

    async def run_until(self, condition: Callable[[], Any]) -> Any:
        """Uses the running worker, or else one that is stopped again afterwards."""
        borrowed = self.worker is not None
        if not borrowed:
            self.start()
        worker = cast(asyncio.Task[None], self.worker)
        try:
            return await until(lambda: worker.done() or condition())
        finally:
            if not borrowed or worker.done():
                await self.stop()

    async def catch_up(self) -> None:
        await self.run_until(self.is_caught_up)

    async def is_caught_up(self) -> bool:
        coverage = await self.coverage()
        polled = [watch for watch in coverage.watches.values() if watch.polled]
        spans = {watch.contract: coverage.of(watch.contract) for watch in polled}
        if not all(span and span.last_ledger == self.chain.latest for span in spans.values()):
            return False
        for projection in self.projections:
            live = await builds.live_build(self.database, projection.name)
            folded = (
                {each: c.span for each, c in live.checkpoints.items()}
                if live and live.version == projection.version
                else {}
            )
            for watch in deployments(coverage, projection.name):
                if folded.get(watch.contract) != coverage.of(watch.contract):
                    return False
        return True

    async def reindex(self) -> list[Progress]:
        return [await reindex(Log(self.database), projection) for projection in self.projections]

    async def coverage(self) -> Coverage:
        return await read_coverage(self.database)

    async def logged(self) -> list[RawEvent]:
        rows = await self.database.rows(f"select {stored.COLUMNS} from ledgerfold.log order by position")
        return await stored.from_rows(rows, Log(self.database).contracts)

    async def logged_ids(self) -> list[str]:
        return [event.id for event in await self.logged()]

    async def rows(self, row_type: type[R], contract: str | None = None) -> list[R]:
        return [row.untraced() for row in await self.traced_rows(row_type, contract)]

    async def traced_rows(self, row_type: type[R], contract: str | None = None) -> list[R]:
        """The live rows of a table, in key order."""
        [projection] = [each for each in self.projections if row_type in each.row_types]
        live, table = await builds.live_build(self.database, projection.name), row_type.__table__
        if not live:
            raise LookupError(f"{projection.name} is not built yet. Watch a contract with it, and catch up.")
        query = SQL(
            """select {} from {} where deployment in (
                   select id from ledgerfold.contracts where address = coalesce(%s, address))
               order by deployment, {}"""
        ).format(builds.names(row_type.__struct_fields__), live.name_of(table), builds.names(table.key))
        return [row_type.from_values(values) for values in await self.database.rows(query, [contract])]

    async def quarantine(self) -> dict[str, str]:
        return dict(
            await self.database.rows(
                """select event_id, reason from ledgerfold.quarantine join ledgerfold.builds on id = build
                   where state = 'live' order by event_id"""
            )
        )
