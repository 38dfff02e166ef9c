"""The kit's indexer, and the recorded data that some tests feed it."""

from pathlib import Path

import pytest

from ledgerfold.readmodel.testing.indexing import Indexer, until

__all__ = ["SHARED", "Indexer", "needs_shared", "until"]

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the recorded chain data is not beside the checkout")
