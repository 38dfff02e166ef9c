"""The steps of an import from ourdao-backend, and what it tells the operator."""

from collections.abc import Callable

from ledgerfold.indexer import imported
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.stellar.position import ledger_of
from ledgerfold.readmodel.builds import Build, live_build
from ledgerfold.readmodel.dao import dao
from ledgerfold.readmodel.dao.importing import decisions
from ledgerfold.readmodel.dao.importing.comparison import differences
from ledgerfold.readmodel.dao.importing.history import bring_events
from ledgerfold.readmodel.dao.importing.source import Deployment, Source, open_source
from ledgerfold.readmodel.rebuild import reindex
from ledgerfold.readmodel.verifying import show
from ledgerfold.schema.database import Database
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.progress import showing_import, showing_rebuild

Say = Callable[[str], None]


async def import_ourdao(conninfo: str, database: Database, say: Say) -> None:
    log = Log(database)
    async with open_source(conninfo) as source:
        if not (deployments := await source.deployments()):
            raise LedgerfoldError("The source has no event and no resume point, so there is nothing to import.")
        await imported.watch(log, {each.contract: each.followed for each in deployments}, dao.name)
        halts = await decisions.bring_halts(source, database)  # first, so that no worker goes on past one
        for deployment in deployments:
            await _bring_history(source, log, deployment, say)
        failures = await decisions.bring_failures(source, database, dao.name)
        audited = await decisions.bring_audit_trail(source, database, deployments[0].contract)
        with showing_rebuild(dao.name) as on_progress:
            rebuilt = await reindex(log, dao, on_progress)
        say(f"Rebuilt {dao.name} from {rebuilt.events:,} events; {rebuilt.quarantined:,} quarantined.")
        build = await live_build(database, dao.name)
        assert build
        say(f"Read flags: {_counted(await decisions.bring_read_flags(source, database, build))}.")
        say(f"Failed events and their decisions: {_counted(failures)}.")
        say(f"Audit entries: {audited:,}.")
        await _compare(source, database, build, deployments, say)
    for halt in halts:
        say(
            f"\nIndexing is halted, as it was in ourdao-backend: {_shown(halt.detail)}. "
            "If that was a false alarm, run `ledgerfold reorg clear`."
        )


async def _bring_history(source: Source, log: Log, deployment: Deployment, say: Say) -> None:
    with showing_import(deployment.contract) as on_progress:
        brought = await bring_events(source, log, deployment, on_progress)
    span = deployment.span
    say(
        f"{deployment.contract}: {brought.events:,} events imported and {deployment.events - brought.events:,} "
        f"already here, in ledgers {span.first_ledger}-{ledger_of(span.through)}."
    )
    for gap in brought.unseen:
        say(
            f"  Neither indexer has seen ledgers {gap.first_ledger}-{ledger_of(gap.through)}, so they are an accepted "
            "gap. If ourdao-backend can still index them, let it, and import again."
        )


def _counted(count: decisions.Count) -> str:
    strays = count.found - count.placed
    return f"{count.placed:,}" + (f", and {strays:,} left behind that match no event here" if strays else "")


async def _compare(source: Source, database: Database, build: Build, deployments: list[Deployment], say: Say) -> None:
    say(f"\nValues of {deployments[0].contract} that differ, as ourdao-backend's -> ours:")
    found = unknown = 0
    async for each in differences(source, database, build, deployments[0]):
        found, unknown = found + 1, unknown + (not each.causes)
        why = " ".join(each.causes) or "The cause is unknown."
        say(f"  {each.table} {_shown(each.key)} {each.column}: {_shown(each.theirs)} -> {_shown(each.ours)}. {why}")
    say(f"{found:,} in all, {unknown:,} of unknown cause." if found else "None.")
    if unknown and len(deployments) > 1:
        say("The source holds several contracts, and ourdao-backend may have folded them into the same rows.")


def _shown(value: object) -> str:
    """JSON leaves some of a terminal's control codes as they are, and a name from the chain may hold any."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in show(value))
