"""The checks that `ledgerfold verify` runs on a database, and how their verdicts are told."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence

import click

from ledgerfold.indexer.tampering import check_log
from ledgerfold.indexer.verdicts import Verdict
from ledgerfold.schema.database import Database
from ledgerfold.scripts.settings import Settings

DIFFERS, UNVERIFIABLE = 1, 3  # exit codes; click takes 2 for a mistake in the command


async def _log(database: Database, settings: Settings) -> AsyncIterator[Verdict]:
    yield await check_log(database)


CHECKS: dict[str, Callable[[Database, Settings], AsyncIterator[Verdict]]] = {"log": _log}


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
