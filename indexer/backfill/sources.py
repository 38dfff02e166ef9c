"""What a backfill asks of a source of ledgers, and the processes that decode them."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple, Protocol, Self, TypeVar

from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.stellar.ledgers import Ledger
from ledgerfold.indexer.stellar.rpc import RpcError, TooMuch
from ledgerfold.indexer.upstream import UpstreamError
from ledgerfold.schema.backoff import Backoff
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.tasks import end

T = TypeVar("T")
Body = TypeVar("Body")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_ATTEMPTS = 5
_PASSING_CODES = (-32603, -32003, -32098)  # a node's database or lake failed, its handler crashed, its queue is full


class Part(NamedTuple):
    """Consecutive ledgers, and the call that brought them."""

    name: str
    ledgers: list[Ledger]
    reply: Reply

    @property
    def sequences(self) -> range:
        return range(self.ledgers[0].sequence, self.ledgers[-1].sequence + 1)


class Fault(NamedTuple):
    """Ledgers that could not be had."""

    ledgers: range
    reason: str
    unreachable: bool = False  # the source failed, and said nothing of these ledgers


class Decoders:
    """A process for each core, which keep only the events of some contracts, or of all."""

    def __init__(self, contracts: frozenset[str] | None) -> None:
        self._contracts = contracts
        self._pool = ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn"), initializer=_serve_parent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    async def run(self, decode: Callable[[Body, frozenset[str] | None], T], body: Body) -> T:
        try:
            return await asyncio.wrap_future(self._pool.submit(decode, body, self._contracts))
        except BrokenProcessPool:
            raise LedgerfoldError(
                "A decoding process was killed, perhaps for lack of memory. Run this again to carry on."
            ) from None


def _serve_parent() -> None:
    """Ctrl-C is the parent's to handle, and a parent that is killed must leave nothing behind."""

    def leave_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()


class Source(Protocol):
    name: str  # holds no secret
    passphrase: str
    size: int  # ledgers in one read, which begins at a multiple of it
    ahead: int  # reads to have under way

    async def read(self, ledgers: range, decoders: Decoders) -> list[Part | Fault]:
        """Accounts for each of these ledgers once, in order."""


async def read_in_order(source: Source, ranges: Iterable[range], decoders: Decoders) -> AsyncGenerator[Part | Fault]:
    """Only `source.ahead` reads are in memory, however long the ranges are."""
    reading: deque[asyncio.Task[list[Part | Fault]]] = deque()
    units = (
        range(max(start, each.start), min(start + source.size, each.stop))
        for each in ranges
        for start in range(each.start - each.start % source.size, each.stop, source.size)
    )
    try:
        while True:
            while len(reading) < source.ahead and (unit := next(units, None)):
                reading.append(asyncio.create_task(source.read(unit, decoders)))
            if not reading:
                return
            for found in await reading.popleft():
                yield found
    finally:
        await end(*reading)


async def retrying(ask: Callable[[], Awaitable[T]]) -> T:
    """Asks again, a few times, while the failure is one that may pass in a moment."""
    backoff = Backoff(longest=10)
    for _ in range(_ATTEMPTS - 1):
        try:
            return await ask()
        except UpstreamError as error:
            if not _may_pass(error):
                raise
            await backoff.wait(at_least=error.retry_after)
    return await ask()


def _may_pass(error: UpstreamError) -> bool:
    status = (error.reply and error.reply.status_code) or 0
    is_busy = status >= 500 or (isinstance(error, RpcError) and error.code in _PASSING_CODES)
    return (is_busy or error.kind in ("transport", "rate_limit")) and not isinstance(error, TooMuch)


def describe(ledgers: range) -> str:
    return f"ledger {ledgers[0]}" if len(ledgers) == 1 else f"ledgers {ledgers[0]}-{ledgers[-1]}"
