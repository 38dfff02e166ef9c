"""Asks a node for the events after a position, in pages as large as it can manage."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.pages import Page, read_page
from ledgerfold.indexer.stellar.position import (
    LAST_INDEX,
    Position,
    end_of,
    just_before,
    last_whole_ledger,
    ledger_of,
    parts_of,
)
from ledgerfold.indexer.stellar.rpc import OutOfRange, Rpc, RpcError, TooMuch, from_any_node

MAX_LIMIT = 10_000
MAX_CONTRACTS = 25  # five filters of five
_WINDOW = 10_000  # the ledgers that a node scans in one call, unless told to stop sooner
_EDGE = 20  # ledgers; how far the node's floor might rise during one call
_GROW_AFTER = 8  # good pages in a row


class Pager:
    """Contracts are given as a sequence of ids, or as None for the whole network."""

    def __init__(self, rpc: Rpc, limit: int = MAX_LIMIT) -> None:
        self._rpc = rpc
        self._largest = self._limit = limit
        self._window = _WINDOW
        self._good_pages = 0

    async def page(self, contracts: Sequence[str] | None, after: Position, limit: int = MAX_LIMIT) -> Page:
        """One attempt. After `TooMuch`, the next one asks for less."""
        try:
            page = await self._fetch(contracts, after, min(limit, self._limit))
            await self._confirm_retained(contracts, page)
        except TooMuch:
            self._limit, self._window, self._good_pages = max(1, self._limit // 2), max(1, self._window // 4), 0
            raise
        except RpcError as error:
            if error.code != -32602 or "limit" not in str(error) or self._largest == 1:
                raise
            stated = re.search(r"limit must not exceed ([1-9]\d*)", str(error))
            self._largest = min(self._largest - 1, int(stated[1])) if stated else self._largest // 2
            self._limit = min(self._limit, self._largest)
            return await self.page(contracts, after, limit)
        self._good_pages += 1
        if self._good_pages % _GROW_AFTER == 0:
            self._limit, self._window = min(self._largest, self._limit * 2), min(_WINDOW, self._window * 2)
        return page

    async def ledger(self, contracts: Sequence[str] | None, ledger: int) -> list[RawEvent]:
        """All their events in one ledger."""
        page = await self._ask(contracts, end_of(ledger - 1), self._limit, startLedger=ledger, endLedger=ledger + 1)
        await self._confirm_retained(contracts, page)
        events = list(page.events)
        while page.through < end_of(ledger):
            if page.through == page.after:
                raise RpcError(f"getEvents did not reach the end of ledger {ledger}")
            page = await self.page(contracts, page.through)
            events += page.events
        return [event for event in events if event.ledger == ledger]

    async def _fetch(self, contracts: Sequence[str] | None, after: Position, limit: int) -> Page:
        first = last_whole_ledger(after) + 1
        between_ledgers = first > ledger_of(after)
        # A cursor cannot be given with an end, so a narrow scan starts from a ledger instead.
        if self._window < _WINDOW:
            if between_ledgers:
                return await self._ask(contracts, after, limit, startLedger=first, endLedger=first + self._window)
            with suppress(TooMuch):  # the ledger may be too large to read again from its start
                page = await self._ask(contracts, after, self._largest, startLedger=first, endLedger=first + 1)
                if page.through > after:
                    return page
        try:
            return await self._ask(contracts, after, limit, cursor=_as_cursor(after))
        except OutOfRange as refusal:
            # A node judges an end marker by its own ledger, although only the next one is needed.
            if between_ledgers and refusal.oldest == first:
                return await from_any_node(partial(self._ask, contracts, after, limit, startLedger=first))
            raise

    async def _confirm_retained(self, contracts: Sequence[str] | None, page: Page) -> None:
        """A node checks its range before it reads, and says nothing of a ledger that it trims in between."""
        first = last_whole_ledger(page.after) + 1
        if page.through > page.after and page.oldest_ledger is not None and first < page.oldest_ledger + _EDGE:
            await from_any_node(partial(self._ask, contracts, page.after, 1, startLedger=first, endLedger=first + 1))

    async def _ask(
        self, contracts: Sequence[str] | None, after: Position, limit: int, cursor: str | None = None, **ledgers: int
    ) -> Page:
        pagination = {"limit": limit, "cursor": cursor} if cursor else {"limit": limit}
        subject = "all" if contracts is None else ",".join(contracts)
        filters = _filters(contracts)
        reply = await self._rpc.call("getEvents", subject=subject, filters=filters, pagination=pagination, **ledgers)
        page = read_page(self._rpc, reply, after)
        overran = "endLedger" in ledgers and ledger_of(page.through) >= ledgers["endLedger"]
        if overran or (contracts and not {event.contract for event in page.events}.issubset(contracts)):
            raise self._rpc.failed(reply, "getEvents gave the reply to another request", "garbled")
        return page


def _filters(contracts: Sequence[str] | None) -> list[dict[str, Any]]:
    """No type and no topics: either would silently hide events."""
    if contracts is None:
        return []
    if not contracts:
        raise ValueError("a node reads an empty list of contracts as the whole network")
    return [{"contractIds": contracts[start : start + 5]} for start in range(0, len(contracts), 5)]


def _as_cursor(after: Position) -> str:
    """A node adds one to the index, and from the last index that wraps to the start of the same operation."""
    wraps = parts_of(after)[3] == LAST_INDEX and after != end_of(ledger_of(after))
    return just_before(after) if wraps else after
