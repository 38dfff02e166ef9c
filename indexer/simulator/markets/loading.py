"""Puts a raw state on a chain."""

from copy import deepcopy

from ledgerfold.indexer.simulator.chain import Chain
from ledgerfold.indexer.simulator.markets import blend, kinetic
from ledgerfold.indexer.simulator.markets.parts import Raw


def load(chain: Chain, raw: Raw, *, at: int | None = None, stored: bool = True) -> None:
    """Installs the market that `raw` describes, or updates it.

    `at` moves its `fetchedAt` to that Unix time, and keeps the age of each price. Without `stored`, the contracts
    are builds that keep their settings under other names, so that only their functions give them.
    """
    moved = deepcopy(dict(raw))
    if at is not None:
        moved["fetchedAt"] = at
        for reserve in moved["reserves"]:
            if price := reserve["price"]:
                price["timestamp"] = max(0, price["timestamp"] + at - raw["fetchedAt"])
    with chain.lock:
        (blend if "poolId" in raw else kinetic).install(chain.state, moved, stored)
