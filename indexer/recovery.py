"""Following the chain after a reorg: what it no longer holds is orphaned, and nothing is deleted from the log."""

from collections.abc import Collection
from typing import NamedTuple

from ledgerfold.indexer.continuity import Reorg, check_witness
from ledgerfold.indexer.coverage import read_coverage
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.pager import Pager
from ledgerfold.indexer.stellar.position import LAST_LEDGER, ORIGIN, Position, end_of, ledger_of, pack, unpack
from ledgerfold.indexer.stellar.rpc import OutOfRange, Rpc, RpcError, from_any_node
from ledgerfold.indexer.stored import TYPES
from ledgerfold.indexer.upstream import gathering
from ledgerfold.schema.database import Database, Fenced
from ledgerfold.schema.signals import notify

_NO_SUCH_METHOD = -32601


class Recovery(NamedTuple):
    epoch: int  # the one that it ends
    cut: Position  # where the log and the node part; ORIGIN after a reset
    orphans: int
    imported: int  # of the orphans
    ledgers: tuple[int, int] | None  # of the first orphan and the last


async def plan_recovery(log: Log, rpc: Rpc) -> Recovery:
    with gathering() as replies:
        coverage, floor = await read_coverage(log.database), (await rpc.health()).oldest_ledger
        cut = ORIGIN if await _was_reset(log, rpc, floor) else await _fork(log, Pager(rpc), floor, coverage.watches)
    rpc.keep(*replies, collection_run_id=f"recovery-{coverage.epoch + 1}")
    [(orphans, imported, first, last)] = await log.database.rows(
        """with orphans as not materialized (select position, type from ledgerfold.log where position > %s)
           select (select count(*) from orphans), (select count(*) from orphans where type = %s),
               (select position from orphans order by position limit 1),
               (select position from orphans order by position desc limit 1)""",
        [pack(cut), TYPES["imported"]],
    )
    return Recovery(
        coverage.epoch, cut, orphans, imported, (ledger_of(unpack(first)), ledger_of(unpack(last))) if orphans else None
    )


async def _was_reset(log: Log, rpc: Rpc, floor: int) -> bool:
    """Whether even the node's oldest ledger closed after a ledger of ours that is no lower."""
    newest = await log.newest()
    known = await log.database.rows("select anchor_ledger, anchor_closed_at from ledgerfold.network")
    known += [(newest.ledger, newest.closed_at)] if newest else []
    try:
        began = (await from_any_node(lambda: rpc.ledger(floor))).closed_at
    except RpcError as error:
        if error.code == _NO_SUCH_METHOD:
            return False
        raise
    return any(ledger is not None and ledger >= floor and closed_at < began for ledger, closed_at in known)


async def _fork(log: Log, pager: Pager, floor: int, contracts: Collection[str]) -> Position:
    cut = await _last_common_point(log, pager, floor, LAST_LEDGER)
    # Streams append side by side, so one's events of the old chain may lie below another's of the new.
    while stray := await _stray_before(log, pager, cut, contracts):
        cut = await _last_common_point(log, pager, min(floor, stray.ledger), stray.ledger - 1)
    return cut


async def _last_common_point(log: Log, pager: Pager, low: int, high: int) -> Position:
    """Two histories share a beginning and nothing after it, so halving the ledgers finds where they part.

    What is older than the node keeps cannot be checked or fetched again, so it stays.
    """
    common = end_of(max(low, 1) - 1)
    while low <= high:
        middle = (low + high) // 2
        event = await log.newest(end_of(middle))
        verdict = await _is_on_node(pager, event) if event and event.ledger >= low else None
        if event and verdict is False:
            high = event.ledger - 1
        else:
            common, low = event.id if event and verdict else common, middle + 1
    return common


async def _stray_before(log: Log, pager: Pager, cut: Position, contracts: Collection[str]) -> RawEvent | None:
    for contract in contracts:
        if (event := await log.newest(cut, contract)) and await _is_on_node(pager, event) is False:
            return event
    return None


async def _is_on_node(pager: Pager, event: RawEvent) -> bool | None:
    """None if it is too old to tell."""
    try:
        await from_any_node(lambda: check_witness(pager, event))
    except Reorg:
        return False
    except OutOfRange as refusal:
        return False if event.ledger > refusal.latest else None
    return True


async def recover(database: Database, recovery: Recovery) -> None:
    """Starts a new epoch at the cut, and lifts the halt. Raises Fenced if someone else has done either first."""
    async with database.transaction() as connection:
        await connection.execute("update ledgerfold.watches set revision = default, latest_ledger = null, error = null")
        cursor = await connection.execute(
            """with lifted as (update ledgerfold.halts set cleared_at = now() where cleared_at is null returning 1)
               insert into ledgerfold.epochs
               select %(epoch)s, %(cut)s,
                   greatest(%(cut)s, (select position from ledgerfold.log order by position desc limit 1))
               where exists (table lifted) on conflict do nothing""",
            {"epoch": recovery.epoch + 1, "cut": pack(recovery.cut)},
        )
        if not cursor.rowcount:
            raise Fenced
        cut = {"cut": recovery.cut, "origin": ORIGIN}
        await connection.execute("delete from ledgerfold.witnesses")
        # The rebuild that follows announces again those children that the new chain has.
        await connection.execute(
            """update ledgerfold.watches set parents = '{}', followed = false,
                   start_after = case when start_after < %(cut)s then start_after end""",
            cut,
        )
        # A watch that loses all its coverage starts where it did before, or else at the node's oldest ledger.
        await connection.execute(
            """update ledgerfold.watches w set restart_after = case when %(cut)s = %(origin)s then %(origin)s else (
                   select case when min(after) > %(cut)s then min(after)
                               when count(*) > 0 then %(origin)s else w.restart_after end
                   from ledgerfold.coverage where contract = w.contract) end""",
            cut,
        )
        await connection.execute("delete from ledgerfold.coverage where after >= %(cut)s or kind = 'gap'", cut)
        await connection.execute("update ledgerfold.coverage set through = %(cut)s where through > %(cut)s", cut)
        # One that starts again must not hold the feed back, unless they all do.
        await connection.execute(
            """update ledgerfold.watches w
               set holds_horizon = rank is not null and (not exists (table ledgerfold.coverage)
                   or holds_horizon and exists (select from ledgerfold.coverage where contract = w.contract))"""
        )
        await connection.execute(
            """update ledgerfold.network
               set rewrites = rewrites + 1, anchor_ledger = null, anchor_hash = null, anchor_closed_at = null"""
        )
        await notify(connection)
