"""Tests a projection in memory, through the engine that folds it in production.

The pytest fixtures, for tests that need a simulated node and a database, are in `ledgerfold.scripts.fixtures`.
"""

from ledgerfold.readmodel.testing.events import CONTRACT, account, at, contract, raw
from ledgerfold.readmodel.testing.folding import Folded, Quarantined, fold

__all__ = ["CONTRACT", "Folded", "Quarantined", "account", "at", "contract", "fold", "raw"]
