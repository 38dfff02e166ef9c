"""Reads markets from the chain, a cycle at a time."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Self

import msgspec

from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.markets import blend, kinetic
from ledgerfold.indexer.markets.accounts import read_account
from ledgerfold.indexer.markets.adapter import Adapter, Sources
from ledgerfold.indexer.markets.batches import Batches
from ledgerfold.indexer.markets.contracts import Contracts, Key, fetch, shaped
from ledgerfold.indexer.markets.errors import DecodeError, ReadError, TransportError, typed
from ledgerfold.indexer.markets.evidence import Evidence, Keeper
from ledgerfold.indexer.markets.states import Account, RawState
from ledgerfold.indexer.markets.targets import AdapterName, Target
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.rpc import Health, Rpc
from ledgerfold.indexer.upstream import Upstream, UpstreamError, gathering

if TYPE_CHECKING:
    from ledgerfold.indexer.archive.recorder import Recorder

DEFAULT_PACE = 8.0  # requests a second to each endpoint; the free mainnet RPC refuses at about 11
ADAPTERS: dict[AdapterName, Adapter] = {"BlendAdapter": blend.read, "KineticAdapter": kinetic.read}
_ASKS_FOR_THE_TIP = 3


class Reading(NamedTuple):
    raw: RawState
    first_ledger: int
    last_ledger: int
    closed_at: datetime | None  # of `last_ledger`, if the node gives close times
    replies: tuple[Evidence, ...]


class Reader:
    """Keep one open across cycles: what it learns in one makes the next cheaper. A `pace` of 0 sets no limit."""

    def __init__(
        self,
        rpc: Endpoint,
        horizon: Endpoint,
        recorder: "Recorder | None" = None,
        *,
        pace: float = DEFAULT_PACE,
        timeout: float = 30,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.rpc = Rpc(rpc, recorder, source_key="risk-rpc", timeout=timeout, pace=pace)
        self.horizon = Upstream("risk-horizon", horizon, recorder, timeout=timeout, pace=pace)
        self.keeper = Keeper(self.rpc)  # both upstreams have the one recorder
        self.hints: dict[Target, list[Key]] = {}  # the entries that each market's last reading asked for
        self._clock = clock

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(import_module, "stellar_sdk")  # now, or it would take a second of the first attempt
        self._open = AsyncExitStack()
        await self._open.enter_async_context(self.rpc)
        await self._open.enter_async_context(self.horizon)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._open.aclose()

    def now(self) -> int:
        return int(self._clock())

    def cycle(self, targets: Sequence[Target], run_id: str | None = None) -> "Cycle":
        """Makes no request. `run_id` is the archive's `collectionRunId`."""
        self.hints = {target: self.hints[target] for target in targets if target in self.hints}
        self.keeper.forget_old()
        return Cycle(self, run_id)


class Cycle:
    """What the readings of one cycle share: batches of stored entries, admins' accounts, and the node's tip."""

    def __init__(self, reader: Reader, run_id: str | None) -> None:
        self._reader, self._run_id = reader, run_id
        self._batches = Batches(reader.rpc, reader.hints)
        self._accounts: dict[str, tuple[Account, list[Reply]]] = {}
        self._tip: tuple[Health, list[Reply]] | None = None

    async def read(self, target: Target) -> Reading:
        """One attempt, which raises `ReadError`. Cancelling it cancels its requests. Several may run at once."""
        keep = partial(self._reader.keeper.keep, subject=target.id, run_id=self._run_id)
        with gathering() as replies:
            try:
                raw, ledgers = await self._read(target, replies)
            except UpstreamError as error:
                keep([error.reply] if error.reply else replies)
                raise typed(error) from None
            except ReadError as error:
                keep(replies)
                error.args = (self._reader.rpc.endpoint.redact(str(error)),)
                raise
        closed_at = None if raw.closed_at is None else datetime.fromtimestamp(raw.closed_at, UTC)
        answers = (reply for reply in replies if not reply.error_message or reply.status_code == 404)
        return Reading(raw, min(ledgers), max(ledgers), closed_at, keep(answers))

    async def _read(self, target: Target, replies: list[Reply]) -> tuple[RawState, set[int]]:
        reader, batch = self._reader, await self._batches.take(target)
        replies += batch.replies
        contracts = Contracts(reader.rpc, batch.entries or await fetch(reader.rpc, reader.hints.get(target, [])))
        sources = Sources(contracts, partial(self._account, replies), reader.now)
        try:
            raw = await ADAPTERS[target.adapter](sources, target.contract_id)
        except ValueError as error:  # such as an account, where a contract belongs
            raise DecodeError(f"{target.contract_id} leads to a value that cannot be used: {error}") from None
        reader.hints[target] = list(contracts.asked)
        tip = await self._tip_from(replies, max(contracts.ledgers))
        contracts.ledgers.add(tip.latest_ledger)
        raw = msgspec.structs.replace(raw, closed_at=tip.latest_ledger_close_time)
        # A state's limits are checked on decoding, and one that broke them could be logged but never read back.
        return shaped(msgspec.to_builtins(raw), type(raw), f"The state of {target.contract_id}"), contracts.ledgers

    async def _tip_from(self, replies: list[Reply], ledger: int) -> Health:
        """For its close time, and because a node that has stalled refuses. It is asked for once a ledger."""
        rpc, asks = self._reader.rpc, 0
        while not self._tip or self._tip[0].latest_ledger < ledger:
            if (asks := asks + 1) > _ASKS_FOR_THE_TIP:  # one URL is often several nodes, and some trail the others
                raise TransportError(f"{rpc.endpoint} served ledger {ledger}, and then only earlier ones.")
            with gathering() as own:
                self._tip = await rpc.health(), own
        tip, own = self._tip
        replies += own
        return tip

    async def _account(self, replies: list[Reply], address: str) -> Account:
        if address not in self._accounts:
            with gathering() as own:
                self._accounts[address] = await read_account(self._reader.horizon, address, self._reader.now()), own
        account, own = self._accounts[address]
        replies += own
        return account
