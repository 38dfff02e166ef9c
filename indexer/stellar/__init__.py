"""Stellar as an indexer meets it: positions, values and the RPC."""
