"""Lending markets: reading their state from the chain, and logging what was read."""
