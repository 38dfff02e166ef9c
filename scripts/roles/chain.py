"""The demo's living chain, behind a simulated RPC."""

import time
from collections.abc import Callable

from ledgerfold.indexer.simulator import Chain, Simulator, TokenActivity

PASSPHRASE = "Ledgerfold demo ; simulated data"
_HISTORY_LEDGERS, _HISTORY_PACE_SECONDS = 720, 5  # an hour


def play_chain(announce: Callable[[tuple[str, dict[str, str]]], None]) -> None:
    """Announces the RPC's URL and each token's contract, and then closes a ledger every second."""
    began = int(time.time()) - _HISTORY_LEDGERS * _HISTORY_PACE_SECONDS
    chain = Chain(passphrase=PASSPHRASE, started_at=began)
    activity = TokenActivity(chain)
    for _ in range(_HISTORY_LEDGERS):
        activity.add_ledger()
        chain.close()
    with Simulator(chain) as simulator:
        announce((simulator.url, {token.code: token.contract for token in activity.tokens}))
        while True:
            time.sleep(1)
            activity.add_ledger()
            chain.close(at=int(time.time()))
