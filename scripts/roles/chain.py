"""The demo's living chain, behind a simulated RPC."""

import time
from collections.abc import Callable

from ledgerfold.indexer.simulator import Chain, Simulator, TokenActivity, xdr
from ledgerfold.indexer.simulator.dao import DaoActivity
from ledgerfold.indexer.simulator.dao.entries import store_entries
from ledgerfold.indexer.simulator.markets import MarketActivity
from ledgerfold.scripts.roles import Stage

PASSPHRASE = "Ledgerfold demo ; simulated data"
_HISTORY_LEDGERS, _HISTORY_PACE_SECONDS = 720, 5  # an hour
_MARKETS_MOVE_EVERY = 5  # seconds


def play_chain(announce: Callable[[Stage], None]) -> None:
    """Announces itself, and then closes a ledger every second."""
    began = int(time.time()) - _HISTORY_LEDGERS * _HISTORY_PACE_SECONDS
    chain = Chain(passphrase=PASSPHRASE, started_at=began)
    trade = TokenActivity(chain)
    contracts = {token.code: token.contract for token in trade.tokens} | {"DAO": xdr.contract(0)}
    lending = DaoActivity(chain, contracts["DAO"], tokens=[contracts["USDX"], contracts["EURX"]])
    for _ in range(_HISTORY_LEDGERS):
        trade.add_ledger()
        lending.add_ledger()
        chain.close()
    store_entries(lending.dao)
    markets = MarketActivity(chain)
    with Simulator(chain) as simulator:
        announce(Stage(simulator.url, contracts, tuple(markets.targets)))
        while True:
            time.sleep(1)
            now = int(time.time())
            if now % _MARKETS_MOVE_EVERY == 0:
                markets.step(now)
            trade.add_ledger()
            lending.add_ledger(at=now)
            with chain.lock:  # so that no request sees the new ledger with the old storage
                chain.close(at=now)
                store_entries(lending.dao)
