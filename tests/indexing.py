"""Drives a real worker inside the test's own event loop."""

import asyncio
import inspect
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from psycopg.sql import SQL

from ledgerfold.indexer import stored, watchlist
from ledgerfold.indexer.coverage import read_coverage
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.poller import PollSettings
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.readmodel import builds
from ledgerfold.readmodel.deployments import deployments
from ledgerfold.readmodel.rebuild import reindex
from ledgerfold.readmodel.token import token
from ledgerfold.readmodel.worker import run_worker
from ledgerfold.schema.database import Database

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the recorded chain data is not beside the checkout")


async def until(condition):
    """Waits for a condition, plain or async, and returns what it gave."""
    async with asyncio.timeout(60):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.01)


class Indexer:
    def __init__(self, database, chain, url):
        self.database, self.chain = database, chain
        self.endpoint = Endpoint(url)
        self.projections = [token]
        self.settings = PollSettings(interval=0.01, max_backoff=0.02)
        self.worker = None

    def configure(self, **settings):
        self.settings = msgspec.structs.replace(self.settings, **settings)

    async def watch(self, wanted, settings=None):
        await watchlist.record(self.database, wanted, settings)

    def start(self):
        self.worker = asyncio.create_task(self._work())

    async def _work(self):
        async with Database(self.database.conninfo, role="worker") as own:
            await run_worker(own, self.endpoint, {}, self.projections, self.settings)

    async def stop(self):
        if worker := self.worker:
            self.worker = None
            worker.cancel()
            with suppress(asyncio.CancelledError):
                await worker

    async def run_until(self, condition):
        """Uses the running worker, or else one that is stopped again afterwards."""
        borrowed = self.worker is not None
        if not borrowed:
            self.start()
        try:
            return await until(lambda: self.worker.done() or condition())
        finally:
            if not borrowed or self.worker.done():
                await self.stop()

    async def catch_up(self):
        await self.run_until(self.is_caught_up)

    async def is_caught_up(self):
        coverage = await self.coverage()
        polled = [watch for watch in coverage.watches.values() if watch.polled]
        spans = {watch.contract: coverage.of(watch.contract) for watch in polled}
        if not all(span and span.last_ledger == self.chain.latest for span in spans.values()):
            return False
        for projection in self.projections:
            live = await builds.live_build(self.database, projection.name)
            folded = {each: c.span for each, c in live.checkpoints.items()} if live else {}
            for watch in deployments(coverage, projection.name):
                if folded.get(watch.contract) != coverage.of(watch.contract) or live.version != projection.version:
                    return False
        return True

    async def reindex(self):
        return [await reindex(Log(self.database), projection) for projection in self.projections]

    async def coverage(self):
        return await read_coverage(self.database)

    async def logged(self):
        rows = await self.database.rows(f"select {stored.COLUMNS} from ledgerfold.log order by position")
        return await stored.from_rows(rows, Log(self.database).contracts)

    async def logged_ids(self):
        return [event.id for event in await self.logged()]

    async def rows(self, row_type, contract=None):
        return [row.untraced() for row in await self.traced_rows(row_type, contract)]

    async def traced_rows(self, row_type, contract=None):
        """The live rows of a table, in key order."""
        [projection] = [each for each in self.projections if row_type in each.row_types]
        live, table = await builds.live_build(self.database, projection.name), row_type.__table__
        query = SQL(
            """select {} from {} where deployment in (
                   select id from ledgerfold.contracts where address = coalesce(%s, address))
               order by deployment, {}"""
        ).format(builds.names(row_type.__struct_fields__), live.name_of(table), builds.names(table.key))
        return [row_type.from_values(values) for values in await self.database.rows(query, [contract])]

    async def quarantine(self):
        return dict(
            await self.database.rows(
                """select event_id, reason from ledgerfold.quarantine join ledgerfold.builds on id = build
                   where state = 'live' order by event_id"""
            )
        )
