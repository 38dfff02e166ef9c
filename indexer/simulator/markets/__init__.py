"""Lending markets on a simulated chain: any raw state, as the entries and functions that the adapters read."""

from ledgerfold.indexer.simulator.markets.activity import MarketActivity
from ledgerfold.indexer.simulator.markets.loading import load

__all__ = ["MarketActivity", "load"]
