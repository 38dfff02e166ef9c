"""Checks that the node's chain is the one in the log.

A closed ledger is final, so any difference means a network reset, a replaced history or a wrong node.
A node that merely lags has a lower tip and nothing different, and that is never an alarm.
Two things are read again: witnesses, which are the newest logged events, and the anchor, a covered ledger's hash.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from uuid import uuid4

import structlog

from ledgerfold.indexer.coverage import Halt
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.pager import Pager
from ledgerfold.indexer.stellar.pages import Page
from ledgerfold.indexer.stellar.position import just_before
from ledgerfold.indexer.stellar.rpc import OutOfRange, Rpc, RpcError, from_any_node
from ledgerfold.indexer.upstream import gathering
from ledgerfold.schema.database import Connection, Database
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.signals import notify

logger = structlog.get_logger()

# A ledger's hash costs megabytes, so it is compared this often, in seconds.
_ROUTINELY, _WHEN_IN_DOUBT = 60.0, 3.0


class Reorg(Exception):
    """Proof that the chain no longer holds what we logged."""

    def __init__(self, ledger: int, detail: str) -> None:
        super().__init__(detail)
        self.ledger = ledger


class Continuity:
    def __init__(self, log: Log, rpc: Rpc, passphrase: str | None) -> None:
        self._log, self._rpc, self._passphrase = log, rpc, passphrase
        self._checking = asyncio.Lock()  # one stream checks, and the others wait for its verdict
        self._checked_at: float | None = None
        self._in_doubt = self._anchor_due = False
        self._tip = (0, 0)  # the highest that a page has reached, and its close time

    def doubt(self) -> None:
        self._in_doubt = True

    @contextmanager
    def keeping_proof(self) -> Iterator[None]:
        """If a check inside finds a reorg, the replies that led to it are archived as one run."""
        with gathering() as replies:
            try:
                yield
            except Reorg:
                self._rpc.keep(*replies, collection_run_id=f"halt-{uuid4()}")
                raise

    async def check_node(self, pager: Pager) -> None:
        """At the start, soon after an anomaly and about once a minute: the network, the witness and the anchor."""
        async with self._checking:
            wait = _WHEN_IN_DOUBT if self._in_doubt else _ROUTINELY
            if self._checked_at is not None and time.monotonic() < self._checked_at + wait:
                return
            await self.check_network()
            with suppress(OutOfRange):
                await self._check_witnesses(pager)
            self._anchor_due = await self._check_anchor()
            self._checked_at, self._in_doubt = time.monotonic(), False

    def check_times(self, page: Page) -> None:
        """Costs nothing, so it is done for empty pages too, which is how a silent contract notices a reset."""
        tip, tip_closed = self._tip
        for ledger, closed in page.close_times.items():
            if ledger < tip and closed > tip_closed:
                raise Reorg(tip, f"The node's ledger {ledger} closed after our ledger {tip}.")
        if page.at_tip and page.latest_ledger > tip and page.latest_ledger in page.close_times:
            self._tip = page.latest_ledger, page.close_times[page.latest_ledger]

    async def check_page(self, pager: Pager, *unlogged: RawEvent) -> None:
        """Called after a page of events was fetched, so that a reset at any time before it shows.

        `unlogged` is the last event of the page before, if that one is still being appended.
        """
        try:
            confirmed = await self._check_witnesses(pager, *unlogged)
        except OutOfRange as refusal:  # no proof either way yet
            self.doubt()
            raise behind(refusal, refusal.latest + 1) from None
        if not confirmed:
            await self._check_anchor()  # nothing is logged yet, or the node has forgotten it

    async def _check_witnesses(self, pager: Pager, *unlogged: RawEvent) -> bool:
        """Whether any was recent enough to check. Raises OutOfRange if one is beyond the node's tip."""
        witnesses, confirmed = await self._log.witnesses(), False
        for witness in {event.id: event for event in (*witnesses, *unlogged)}.values():
            try:
                await from_any_node(partial(check_witness, pager, witness))
                confirmed = True
            except OutOfRange as refusal:
                if refusal.latest < witness.ledger:
                    raise
        await self._log.confirm(witnesses)
        return confirmed

    async def anchor(self, ledger: int) -> None:
        """Moves the anchor up to a ledger that was just covered, once after each comparison."""
        if not self._anchor_due:
            return
        self._anchor_due = False
        try:
            found = await from_any_node(partial(self._rpc.ledger, ledger))
        except RpcError as error:
            logger.warning("Could not read a ledger's hash", action="anchor", reason=str(error))
            return
        if await self._check_anchor():  # the chain may have been replaced since the last comparison
            await self._log.database.rows(
                """update ledgerfold.network set (anchor_ledger, anchor_hash, anchor_closed_at) = (%s, %s, %s)
                   where coalesce(anchor_ledger, 0) < %s""",
                [ledger, found.hash, found.closed_at, ledger],
            )

    async def check_network(self) -> None:
        theirs = await self._rpc.passphrase()
        node = f"The RPC at {self._rpc.endpoint} serves the network {theirs!r}"
        if self._passphrase not in (None, theirs):
            raise LedgerfoldError(f"{node}, but NETWORK_PASSPHRASE is {self._passphrase!r}. Correct one of the two.")
        [(ours,)] = await self._log.database.rows(
            "update ledgerfold.network set passphrase = coalesce(passphrase, %s) returning passphrase", [theirs]
        )
        if ours != theirs:
            raise LedgerfoldError(
                f"{node}, but this database holds {ours!r}. Correct SOROBAN_RPC_URL, or use another database."
            )

    async def _check_anchor(self) -> bool:
        """Whether the anchor may be replaced. One that could not be compared is evidence, and must be kept."""
        [(ledger, known_hash, closed_at)] = await self._log.database.rows(
            "select anchor_ledger, anchor_hash, anchor_closed_at from ledgerfold.network"
        )
        try:
            return ledger is None or await self._compare(ledger, known_hash, closed_at)
        except RpcError as error:  # some providers do not offer getLedgers; the witness still guards each page
            logger.warning("Could not compare a ledger's hash", action="anchor", reason=str(error))
            return False

    async def _compare(self, ledger: int, known_hash: str, closed_at: datetime) -> bool:
        try:
            found = await from_any_node(partial(self._rpc.ledger, ledger))
        except OutOfRange as refusal:
            if refusal.latest >= ledger:
                return True  # it has left retention, and can prove nothing any more
            if (await self._rpc.ledger(refusal.latest)).closed_at > closed_at:
                raise Reorg(ledger, f"The node's ledger {refusal.latest} closed after our ledger {ledger}.") from None
            return False
        if found.hash != known_hash:
            raise Reorg(ledger, f"Ledger {ledger} had the hash {known_hash}, and now has another.")
        return True


async def check_witness(pager: Pager, witness: RawEvent) -> None:
    """Looks where it was logged, and then in all of its ledger, because version 23 numbered the events afresh."""

    def is_among(events: list[RawEvent]) -> bool:
        return any((event.tx_hash, event.closed_at) == (witness.tx_hash, witness.closed_at) for event in events)

    contracts = [witness.contract] if witness.contract else None
    page = await pager.page(contracts, just_before(witness.id), 1)
    if not is_among(page.events) and not is_among(await pager.ledger(contracts, witness.ledger)):
        raise Reorg(witness.ledger, f"The node no longer has event {witness.id} as it was logged.")


def behind(refusal: OutOfRange, needed: int) -> RpcError:
    return RpcError(f"The node is behind: its newest ledger is {refusal.latest}, and ledger {needed} is needed.")


async def halt(database: Database, reorg: Reorg) -> None:
    """Stops all appending, in every worker, until an operator acts."""
    async with database.transaction() as connection:
        await connection.execute("update ledgerfold.watches set revision = default")
        await connection.execute(
            """insert into ledgerfold.halts (ledger, detail)
               select %s, %s where not exists (select from ledgerfold.halts where cleared_at is null)""",
            [reorg.ledger, str(reorg)],
        )
        await notify(connection)


async def dismiss_halts(connection: Connection) -> list[Halt]:
    """Dismisses a false alarm. If the node's chain still differs, the next check halts again."""
    cursor = await connection.execute(
        "update ledgerfold.halts set cleared_at = now() where cleared_at is null returning detected_at, ledger, detail"
    )
    return [Halt(*row) for row in await cursor.fetchall()]


async def clear_halts(database: Database) -> int:
    async with database.connection() as connection:
        return len(await dismiss_halts(connection))
