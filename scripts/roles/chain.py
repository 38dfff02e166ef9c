"""The demo's living chain, behind a simulated RPC."""

import time
from collections.abc import Callable

from ledgerfold.indexer.simulator import Chain, Simulator, TokenActivity, xdr
from ledgerfold.indexer.simulator.dao import DaoActivity
from ledgerfold.indexer.simulator.dao.entries import store_entries
from ledgerfold.indexer.simulator.markets import MarketActivity
from ledgerfold.scripts.roles import Stage

PASSPHRASE = "Ledgerfold demo ; simulated data"
_PACE_SECONDS, _DAY = 5, 86_400
_PAST_DAYS, _LEDGERS_A_DAY = 18, 20
_LEDGERS_TODAY = 360  # enough to fill the console's chart of events a second
_MARKETS_MOVE_EVERY = 5  # seconds


def _past_closes(now: int) -> list[int]:
    """A short run of ledgers on each past day, because a proposal lapses in minutes. Then one a second until `now`."""
    starts = range(now - _PAST_DAYS * _DAY, now, _DAY)
    past = [start + ledger * _PACE_SECONDS for start in starts for ledger in range(_LEDGERS_A_DAY)]
    return [*past, *range(now - _LEDGERS_TODAY, now)]


def play_chain(announce: Callable[[Stage], None]) -> None:
    """Announces itself, and then closes a ledger every second."""
    closes = _past_closes(int(time.time()))
    chain = Chain(passphrase=PASSPHRASE, started_at=closes[0] - _PACE_SECONDS)
    trade = TokenActivity(chain)
    contracts = {token.code: token.contract for token in trade.tokens} | {"DAO": xdr.contract(0)}
    lending = DaoActivity(chain, contracts["DAO"], tokens=[contracts["USDX"], contracts["EURX"]])
    for at in closes:
        trade.add_ledger()
        lending.add_ledger(at=at)
        chain.close(at=at)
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
