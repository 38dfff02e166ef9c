"""Reads the stored entries of many markets in one request, going by what each asked for last time."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.markets.contracts import Key, fetch
from ledgerfold.indexer.markets.targets import Target
from ledgerfold.indexer.stellar.entries import MAX_KEYS, Entry
from ledgerfold.indexer.stellar.rpc import Rpc
from ledgerfold.indexer.upstream import UpstreamError, gathering

PATIENCE = 3.0  # seconds; the rest of an attempt is left for a market to read its own entries


class Batch(NamedTuple):
    entries: Mapping[Key, Entry] = {}
    replies: Sequence[Reply] = ()


class Batches:
    """A batch is read when the first of its markets is, and serves each market once: a retry reads afresh."""

    def __init__(self, rpc: Rpc, hints: Mapping[Target, Sequence[Key]]) -> None:
        self._rpc, self._waiting = rpc, dict(hints)
        self._ready: dict[Target, Batch] = {}
        self._reading = asyncio.Lock()

    async def take(self, target: Target) -> Batch:
        """It is empty if the request failed, since any of the markets may be the cause."""
        async with self._reading:
            if target in self._waiting:
                await self._read(*self._group(target))
            return self._ready.pop(target, Batch())

    def _group(self, first: Target) -> tuple[list[Target], list[Key]]:
        targets, keys = [first], dict.fromkeys(self._waiting.pop(first))
        for target, hint in list(self._waiting.items()):
            if len(keys.keys() | hint) <= MAX_KEYS:
                targets.append(target)
                keys |= dict.fromkeys(self._waiting.pop(target))
        return targets, list(keys)

    async def _read(self, targets: list[Target], keys: list[Key]) -> None:
        try:
            async with asyncio.timeout(PATIENCE):
                with gathering() as replies:
                    entries = await fetch(self._rpc, keys)
        except (UpstreamError, TimeoutError) as error:
            if isinstance(error, UpstreamError) and error.kind == "rate_limit":
                raise  # asking again at once is the wrong answer to that
        else:
            self._ready |= dict.fromkeys(targets, Batch(entries, replies))
