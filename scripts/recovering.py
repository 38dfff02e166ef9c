"""An operator's recovery from a reorg: show what would be orphaned, ask, and then do it."""

import click

from ledgerfold.indexer.archive.recorder import Recorder
from ledgerfold.indexer.continuity import Continuity
from ledgerfold.indexer.coverage import read_coverage
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.recovery import Recovery, plan_recovery, recover
from ledgerfold.indexer.stellar.position import ORIGIN, ledger_of
from ledgerfold.indexer.stellar.rpc import Rpc, RpcError
from ledgerfold.schema.database import Database, Fenced
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.rebuilding import rebuild_watched
from ledgerfold.scripts.running import run_once
from ledgerfold.scripts.settings import Settings
from ledgerfold.scripts.watches import PROJECTIONS


def recover_from_reorg(settings: Settings, *, ask: bool) -> None:
    async def plan(database: Database) -> Recovery | None:
        if not (await read_coverage(database)).halt:
            return None
        log = Log(database)
        async with Recorder(database, settings.archive) as recorder, Rpc(settings.endpoint, recorder) as rpc:
            try:
                await Continuity(log, rpc, settings.network_passphrase).check_network()
                return await plan_recovery(log, rpc)
            except RpcError as error:
                raise LedgerfoldError(
                    f"The chain could not be compared with the log, so nothing was changed. {error}"
                ) from None

    if not (recovery := run_once(settings, "reorg", plan)):
        return click.echo("There is no halt, so there is nothing to recover from.")
    click.echo(_described(recovery))
    if ask and not _is_confirmed():
        raise LedgerfoldError("Nothing was changed, and indexing is still halted. --yes skips the question.")

    async def carry_out(database: Database) -> None:
        try:
            await recover(database, recovery)
        except Fenced:
            raise LedgerfoldError("Someone else has lifted the halt meanwhile. See `ledgerfold status`.") from None
        click.echo("The halt is lifted, and workers resume.")
        await rebuild_watched(database, list(PROJECTIONS.values()))

    return run_once(settings, "reorg", carry_out)


def _is_confirmed() -> bool:
    try:
        return click.confirm("Go on?")
    except click.Abort:  # nobody is there to answer
        return False


def _described(recovery: Recovery) -> str:
    common = (
        "The network was reset, so nothing is common and indexing will start afresh."
        if recovery.cut == ORIGIN
        else f"The log is kept through ledger {ledger_of(recovery.cut)} (position {recovery.cut})."
    )
    if not recovery.ledgers:
        return f"{common}\nNo event will be orphaned."
    first, last = recovery.ledgers
    imported = (
        f" {recovery.imported:,} of them were imported, and no node can give those back." if recovery.imported else ""
    )
    return f"{common}\nEvents to be orphaned: {recovery.orphans:,}, of ledgers {first}-{last}.{imported}"
