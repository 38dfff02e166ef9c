"""Reads markets from the chain, a cycle at a time."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, Self
from uuid import UUID

from ledgerfold.indexer.markets.states import RawState
from ledgerfold.indexer.markets.targets import Target
from ledgerfold.indexer.stellar.endpoint import Endpoint

if TYPE_CHECKING:
    from ledgerfold.indexer.archive.recorder import Recorder

DEFAULT_PACE = 8.0  # requests a second to each endpoint; the free mainnet RPC refuses at about 11


class Evidence(NamedTuple):
    """An archived reply."""

    id: UUID
    hash: bytes


class Reading(NamedTuple):
    raw: RawState
    first_ledger: int
    last_ledger: int
    closed_at: datetime | None  # of `last_ledger`, if the node gives close times
    replies: tuple[Evidence, ...]


class Reader:
    """Keep one open across cycles: what it learns in one makes the next cheaper. A `pace` of 0 sets no limit."""

    def __init__(
        self, rpc: Endpoint, horizon: Endpoint, recorder: "Recorder | None" = None, *, pace: float = DEFAULT_PACE
    ) -> None:
        raise NotImplementedError

    async def __aenter__(self) -> Self:
        raise NotImplementedError

    async def __aexit__(self, *exception: object) -> None:
        raise NotImplementedError

    def cycle(self, targets: Sequence[Target], run_id: str | None = None) -> "Cycle":
        """Makes no request. `run_id` is the archive's `collectionRunId`."""
        raise NotImplementedError


class Cycle:
    async def read(self, target: Target) -> Reading:
        """One attempt, which raises `ReadError`. Cancelling it cancels its requests. Several may run at once."""
        raise NotImplementedError
