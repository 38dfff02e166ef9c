"""One server of the pool behind a URL, and what it sees of the chain."""

from dataclasses import dataclass

from ledgerfold.indexer.simulator.chain import Chain


@dataclass
class Node:
    lag: int = 0
    """How many ledgers it trails the tip by."""
    retention: int | None = None
    """How many ledgers it keeps, when not the chain's own number."""
    stalled_at: int | None = None
    """The ledger past which it ingests nothing."""
    archive: bool = False
    """Whether getLedgers reaches back past its retention, and gives each ledger's transactions and events."""
    chain: Chain | None = None
    """Another chain to serve, as a wrong node would."""


@dataclass(frozen=True)
class Settings:
    version: float
    max_limit: int
    scan_limit: int | None
    metadata_bytes: int


class View:
    """What one node knows while it answers one request."""

    def __init__(self, chain: Chain, node: Node, settings: Settings) -> None:
        self.chain, self.node, self.settings = chain, node, settings
        self.retention = node.retention or chain.retention
        self.latest = max(chain.first_ledger, min(chain.latest - node.lag, node.stalled_at or chain.latest))
        self.oldest = max(chain.first_ledger, self.latest - self.retention + 1)

    def close_times(self, form: type[int] | type[str]) -> dict[str, int | str]:
        """Some methods give these as strings, and others as numbers."""
        return {
            "latestLedgerCloseTime": form(self.chain.headers.close_time(self.latest)),
            "oldestLedgerCloseTime": form(self.chain.headers.close_time(self.oldest)),
        }
