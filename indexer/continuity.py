"""Checks that the node's chain is the one in the log.

A closed ledger is final, so any difference means a network reset, a replaced history or a wrong node.
A node that merely lags has a lower tip and nothing different, and that is never an alarm.
"""

import time
from datetime import datetime

import structlog

from ledgerfold.indexer.log import Log
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.pager import Pager
from ledgerfold.indexer.stellar.pages import Page
from ledgerfold.indexer.stellar.position import just_before
from ledgerfold.indexer.stellar.rpc import OutOfRange, Rpc, RpcError
from ledgerfold.schema.database import Database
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
        self._checked_at: float | None = None
        self._in_doubt = self._anchored = False

    def doubt(self) -> None:
        self._in_doubt = True

    async def check_node(self) -> None:
        """At the start, soon after an anomaly and about once a minute: the network, and one ledger's hash."""
        wait = _WHEN_IN_DOUBT if self._in_doubt else _ROUTINELY
        if self._checked_at is not None and time.monotonic() < self._checked_at + wait:
            return
        await self._check_network()
        self._in_doubt = False
        await self._check_anchor()
        self._checked_at = time.monotonic()

    async def check_page(self, page: Page, pager: Pager, witness: RawEvent | None) -> None:
        """Reads the newest logged event again, after the page, so that a reset at any time before shows."""
        if witness is None or not page.events:
            return
        try:
            again = await pager.page([witness.contract] if witness.contract else None, just_before(witness.id), 1)
        except OutOfRange as refusal:
            if refusal.latest < witness.ledger:
                raise  # a slower node answered, so there is no proof either way yet
            return  # the node has forgotten it, which leaves the ledger hash
        if again.through < witness.id:
            raise RpcError(f"getEvents did not reach event {witness.id} when asked for it")
        if not again.events or _identity(again.events[0]) != _identity(witness):
            raise Reorg(witness.ledger, f"The node no longer has event {witness.id} as it was logged.")

    async def anchor(self, ledger: int) -> None:
        """Keeps the hash of a ledger that was just covered, once after each comparison."""
        if self._anchored:
            return
        self._anchored = True
        try:
            found = await self._rpc.ledger(ledger)
        except RpcError as error:
            logger.warning("Could not read a ledger's hash", action="anchor", reason=str(error))
            return
        await self._check_anchor()  # the chain may have been replaced since the last comparison
        self._anchored = True
        await self._log.database.rows(
            "update ledgerfold.network set (anchor_ledger, anchor_hash, anchor_closed_at) = (%s, %s, %s)",
            [found.sequence, found.hash, found.closed_at],
        )

    async def _check_network(self) -> None:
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

    async def _check_anchor(self) -> None:
        [(ledger, known_hash, closed_at)] = await self._log.database.rows(
            "select anchor_ledger, anchor_hash, anchor_closed_at from ledgerfold.network"
        )
        try:
            if ledger is not None:
                await self._compare(ledger, known_hash, closed_at)
        except RpcError as error:  # some providers do not offer getLedgers; the witness still guards each page
            logger.warning("Could not compare a ledger's hash", action="anchor", reason=str(error))
        else:
            self._anchored = False

    async def _compare(self, ledger: int, known_hash: str, closed_at: datetime) -> None:
        try:
            found = await self._rpc.ledger(ledger)
        except OutOfRange as refusal:
            if refusal.latest < ledger and (await self._rpc.ledger(refusal.latest)).closed_at > closed_at:
                raise Reorg(ledger, f"The node's ledger {refusal.latest} closed after our ledger {ledger}.") from None
        else:
            if found.hash != known_hash:
                raise Reorg(ledger, f"Ledger {ledger} had the hash {known_hash}, and now has another.")


def _identity(event: RawEvent) -> object:
    return event.id, event.tx_hash, event.closed_at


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


async def clear_halts(database: Database) -> int:
    """Dismisses a false alarm. If the node's chain still differs, the next check halts again."""
    return len(
        await database.rows("update ledgerfold.halts set cleared_at = now() where cleared_at is null returning 1")
    )
