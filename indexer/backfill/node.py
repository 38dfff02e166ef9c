"""An archive node's `getLedgers`. Its `oldestLedger` says nothing of how far back it reaches, so we just ask."""

import time
from functools import partial

from msgspec import Struct, field

from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.backfill.sources import CORES, Decoders, Fault, Part, retrying
from ledgerfold.indexer.stellar.ledgers import Ledger, MalformedLedger, read_ledger
from ledgerfold.indexer.stellar.rpc import OutOfRange, Rpc, RpcError, TooMuch, from_any_node
from ledgerfold.schema.errors import LedgerfoldError

_BELIEF = 5.0  # seconds for which a refusal saves asking for other ledgers that are out of range
_NO_SUCH_METHOD = -32601


class _Item(Struct):
    metadata: bytes = field(name="metadataXdr")


class _Items(Struct):
    ledgers: list[_Item]


class ArchiveNode:
    size = 10  # some 20 MB of mainnet
    ahead = min(CORES + 1, 8)  # bounds the burst that a provider sees

    def __init__(self, rpc: Rpc) -> None:
        """Call `open` next."""
        self._rpc, self.name = rpc, str(rpc.endpoint)
        self._holds, self._believed_until = range(0), 0.0

    async def open(self) -> None:
        try:
            self.passphrase = await self._rpc.passphrase()
        except RpcError as error:
            raise LedgerfoldError(f"{error}\nSet SOROBAN_RPC_URL to an archive node, or give --lake.") from None

    async def read(self, ledgers: range, decoders: Decoders) -> list[Part | Fault]:
        if fault := self._refused(ledgers):
            return [fault]
        try:
            reply, metadata = await self._ask(ledgers)
            found = await decoders.run(_decode, metadata)
            if not found or [each.sequence for each in found] != list(ledgers[: len(found)]):
                raise self._rpc.failed(reply, "getLedgers gave other ledgers than were asked for", "garbled")
        except (RpcError, MalformedLedger) as error:
            if isinstance(error, OutOfRange):
                self._holds, self._believed_until = range(error.oldest, error.latest + 1), time.monotonic() + _BELIEF
            unreachable = isinstance(error, RpcError) and _is_no_answer(error)
            if unreachable or len(ledgers) == 1:
                return [self._refused(ledgers) or Fault(ledgers, f"{self.name}: {error}", unreachable)]
            # One ledger must not cost its neighbours, and a smaller reply may come in time.
            return [each for at in ledgers for each in await self.read(range(at, at + 1), decoders)]
        self._rpc.keep(reply := reply.without_body())
        rest = ledgers[len(found) :]
        return [Part(self.name, found, reply), *(await self.read(rest, decoders) if rest else ())]

    def _refused(self, ledgers: range) -> Fault | None:
        if time.monotonic() > self._believed_until:
            return None
        if ledgers.stop <= self._holds.start:
            return Fault(ledgers, f"{self.name} does not reach back so far. Use an archive node, or give --lake")
        return Fault(ledgers, f"{self.name} has no such ledger yet") if ledgers.start >= self._holds.stop else None

    async def _ask(self, ledgers: range) -> tuple[Reply, list[bytes]]:
        async def once() -> tuple[Reply, list[bytes]]:
            reply = await self._rpc.call("getLedgers", startLedger=ledgers.start, pagination={"limit": len(ledgers)})
            return reply, [each.metadata for each in self._rpc.parse(reply, _Items).ledgers]

        return await retrying(partial(from_any_node, once))


def _is_no_answer(error: RpcError) -> bool:
    """Whether any other ledger would have failed too."""
    failed = not error.reply or error.reply.outcome != "ok" or error.code == _NO_SUCH_METHOD
    return failed and not isinstance(error, TooMuch)


def _decode(metadata: list[bytes], contracts: frozenset[str] | None) -> list[Ledger]:
    return [read_ledger(each, contracts) for each in metadata]
