"""`run --reload`. This process never imports the user's code, so each child that it forks sees the files afresh."""

import multiprocessing
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import NoReturn

from ledgerfold.indexer.log import Log
from ledgerfold.readmodel.builds import read_builds
from ledgerfold.readmodel.rebuild import reindex
from ledgerfold.schema.database import Database
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.files import PROJECT_FILE
from ledgerfold.scripts.logs import logger
from ledgerfold.scripts.running import run_once
from ledgerfold.scripts.serving import Plan, serve
from ledgerfold.scripts.settings import Settings
from ledgerfold.scripts.tree import Tree
from ledgerfold.scripts.watches import PROJECTIONS


def keep_reloading(settings: Settings, conninfo: str, plan: Callable[[], Plan]) -> NoReturn:
    """What is being served is stopped only for code that has been seen to load."""

    def check() -> None:
        plan()
        _check_routes(settings)

    def project() -> None:
        serve(settings, conninfo, plan(), partial(_rebuild_changed, settings, conninfo))

    saves, saving = multiprocessing.Pipe(duplex=False)
    with Tree() as tree:
        watcher, serving = tree.start("file watcher", partial(_watch, saving.send)), None
        while True:
            ready = wait([saves, watcher.sentinel, *([serving.sentinel] if serving else [])])
            if watcher.sentinel in ready:
                raise LedgerfoldError("Files can no longer be watched. Start again, or run without --reload.")
            if saves not in ready and serving:
                tree.stop(serving)
                serving = None
                logger.warning("Nothing is being served. Save a file to start again", action="reload_waiting")
                continue
            while saves.poll():
                saves.recv()
            checking = tree.start("check", check)
            checking.join()
            tree.stop(checking)
            if checking.exitcode:
                logger.warning("That was not loaded. Mend it and save again", action="reload_refused")
                continue
            if serving:
                logger.info("Reloading", action="reloading")
                tree.stop(serving)
            serving = tree.start("project", project)


def _watch(tell: Callable[[None], None]) -> None:
    """Tells of each save, and once as soon as it is watching, so that no save falls before the first load."""
    import watchfiles

    folder = Path.cwd()

    def counts(change: watchfiles.Change, path: str) -> bool:
        parts = Path(path).relative_to(folder).parts
        aside = any(each.startswith((".", "test_")) or each in ("tests", "site-packages") for each in parts)
        return parts == (PROJECT_FILE,) or (path.endswith(".py") and not aside)

    batches = watchfiles.watch(
        folder, watch_filter=counts, rust_timeout=100, yield_on_timeout=True, ignore_permission_denied=True
    )
    for number, changes in enumerate(batches):
        if changes or not number:
            tell(None)


def _check_routes(settings: Settings) -> None:
    from ledgerfold.api.app import create_app
    from ledgerfold.api.backend import Backend
    from ledgerfold.scripts.roles.api import api_settings

    create_app(Backend("", list(PROJECTIONS.values()), api_settings(settings, None)))  # which connects to nothing


def _rebuild_changed(settings: Settings, conninfo: str) -> None:
    """From the log alone. The API serves the old tables meanwhile."""

    async def rebuild(database: Database) -> None:
        for build in await read_builds(database):
            projection = PROJECTIONS.get(build.projection)
            if projection and build.state == "live" and build.fingerprint != projection.fingerprint:
                await reindex(Log(database), projection)

    run_once(replace(settings, database_url=conninfo), "reindex", rebuild)
