"""The worker, wired to its settings."""

from collections.abc import Mapping, Sequence
from functools import partial

from ledgerfold.api.items import item_of
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.markets.settings import Registry
from ledgerfold.indexer.poller import PollSettings
from ledgerfold.indexer.sender import Webhook, send_to
from ledgerfold.readmodel.announcing import read_whole_through
from ledgerfold.readmodel.worker import run_worker
from ledgerfold.schema.database import Database
from ledgerfold.schema.tasks import first_of
from ledgerfold.scripts.logs import logger, on_terminal
from ledgerfold.scripts.progress import show_indexing
from ledgerfold.scripts.running import pool, relax_collector, run_until_signal
from ledgerfold.scripts.settings import Settings
from ledgerfold.scripts.watches import PROJECTIONS, FoldSettings


def play_worker(
    settings: Settings,
    conninfo: str,
    wanted: Mapping[str, Sequence[str]],
    folding: FoldSettings | None,
    registry: Registry | None = None,
    webhooks: Sequence[Webhook] | None = None,
    *,
    polls: bool = True,
) -> None:
    polling = PollSettings(
        start_ledger=settings.start_ledger or None,
        start_lookback=settings.start_lookback_ledgers,
        page_limit=settings.events_page_limit,
        interval=settings.poll_interval_ms / 1000,
        max_backoff=settings.poll_max_backoff_ms / 1000,
        passphrase=settings.network_passphrase,
        recover=settings.reorg_policy == "recover",
    )

    async def work() -> None:
        """All that a worker remembers hangs on its pool, and goes with it when the database is replaced."""
        while True:
            async with pool(settings, conninfo, "worker") as database:
                await first_of(database.replaced.wait(), work_on(database))
            logger.warning("The database was replaced; starting afresh", action="database_replaced")

    async def work_on(database: Database) -> None:
        log = Log(database)
        known = list(PROJECTIONS.values())
        sending = partial(send_to, webhooks or (), item_of, partial(read_whole_through, database, known))
        jobs = [
            run_worker(
                database,
                rpc,
                wanted,
                known,
                polling,
                log,
                folding,
                settings.archive,
                observing=bool(registry),
                followers=[] if webhooks is None else [sending],
            )
        ]
        if registry:
            from ledgerfold.scripts.roles.observer import observe  # the adapters are slow to load

            jobs.append(observe(database, settings, registry))
        if on_terminal():
            jobs.append(show_indexing(log))
        await first_of(*jobs)

    rpc = settings.endpoint if polls else None
    logger.info("The worker is starting", action="worker_starting", rpc=rpc and str(rpc), registry=bool(registry))
    relax_collector()
    run_until_signal(work)
