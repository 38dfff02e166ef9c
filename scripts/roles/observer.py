"""The risk registry's run loop, wired to its settings."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from ledgerfold.indexer.archive.recorder import Recorder
from ledgerfold.indexer.coverage import SCORING
from ledgerfold.indexer.markets.cycles import Report
from ledgerfold.indexer.markets.observer import Observer
from ledgerfold.indexer.markets.reader import Reader
from ledgerfold.indexer.markets.settings import Registry
from ledgerfold.readmodel.risk.publishing import publish
from ledgerfold.readmodel.worker import fold_observations
from ledgerfold.schema.database import Database
from ledgerfold.scripts.logs import logger
from ledgerfold.scripts.running import pool
from ledgerfold.scripts.settings import Settings
from ledgerfold.scripts.watches import PROJECTIONS

_FOLD_WITHIN = 120.0  # seconds


async def observe(database: Database, settings: Settings, registry: Registry) -> None:
    async with _observer(database, settings, registry) as observer:
        await observer.run()


async def observe_once(settings: Settings, conninfo: str, registry: Registry) -> Report:
    """It folds as well, so that an API serves the new scores with no worker running."""
    async with pool(settings, conninfo, "risk") as database:
        async with _observer(database, settings, registry) as observer:
            report = await observer.once()
        try:
            async with asyncio.timeout(_FOLD_WITHIN):
                await fold_observations(database, PROJECTIONS[SCORING])
        except TimeoutError:
            logger.warning("The runs are logged, and not yet folded. See `ledgerfold status`", action="fold_behind")
    return report


@asynccontextmanager
async def _observer(database: Database, settings: Settings, registry: Registry) -> AsyncIterator[Observer]:
    async with (
        Recorder(database, settings.archive) as recorder,
        Reader(registry.rpc, registry.horizon, recorder, pace=settings.risk_requests_per_second) as reader,
    ):
        yield Observer(database, registry, reader, partial(publish, methodology=settings.risk_methodology))
