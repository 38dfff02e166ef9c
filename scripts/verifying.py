"""The checks that `ledgerfold verify` runs on a database, and how their verdicts are told."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence

import click

from ledgerfold.indexer.archive.recorder import Recorder
from ledgerfold.indexer.audit.tampering import check_log
from ledgerfold.indexer.audit.verdicts import Verdict
from ledgerfold.indexer.coverage import ALL, read_coverage
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.stellar.rpc import Rpc
from ledgerfold.readmodel.dao import dao
from ledgerfold.readmodel.dao.verifying import check_storage
from ledgerfold.readmodel.deployments import deployments, is_bound, undeclared
from ledgerfold.readmodel.verifying import check_read_model
from ledgerfold.schema.database import Database
from ledgerfold.scripts.settings import Settings
from ledgerfold.scripts.watches import PROJECTIONS

DIFFERS, UNVERIFIABLE = 1, 3  # exit codes; click takes 2 for a mistake in the command


async def _log(database: Database, settings: Settings) -> AsyncIterator[Verdict]:
    yield await check_log(database)


async def _models(database: Database, settings: Settings) -> AsyncIterator[Verdict]:
    watched = [each for each in PROJECTIONS.values() if await is_bound(database, each.name)]
    missing = undeclared(await read_coverage(database), PROJECTIONS)
    for name, advice in missing.items():
        yield Verdict(f"read model {name}", "unverifiable", advice)
    if not (watched or missing):
        yield Verdict("models", "left out", "No contract is watched with a projection.")
    for projection in watched:
        yield await check_read_model(Log(database), projection)


async def _storage(database: Database, settings: Settings) -> AsyncIterator[Verdict]:
    watched = deployments(await read_coverage(database), dao.name)
    if not watched:
        yield Verdict("storage", "left out", "No contract is watched with the projection dao.")
    async with Recorder(database, settings.archive) as recorder, Rpc(settings.endpoint, recorder) as rpc:
        for watch in watched:
            if watch.contract == ALL:
                yield Verdict("storage", "left out", "Under `all`, only a DAO that is watched by its id is checked.")
            else:
                yield await check_storage(database, rpc, watch.contract)


CHECKS: dict[str, Callable[[Database, Settings], AsyncIterator[Verdict]]] = {
    "log": _log,
    "models": _models,
    "storage": _storage,
}


async def run_checks(database: Database, settings: Settings, only: Collection[str]) -> list[Verdict]:
    verdicts = []
    for name, check in CHECKS.items():
        if only and name not in only:
            verdicts.append(tell(Verdict(name, "left out", "--only does not name it.")))
        else:
            verdicts += [tell(verdict) async for verdict in check(database, settings)]
    return verdicts


def tell(verdict: Verdict) -> Verdict:
    click.echo(f"{verdict.subject}: {verdict.outcome}. {verdict.detail}")
    return verdict


def exit_code(verdicts: Sequence[Verdict]) -> int:
    outcomes = {verdict.outcome for verdict in verdicts}
    if "differs" in outcomes:
        return DIFFERS
    return UNVERIFIABLE if "unverifiable" in outcomes or "passed" not in outcomes else 0
