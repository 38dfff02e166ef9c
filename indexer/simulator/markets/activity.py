"""Made-up lending markets that keep changing, for the demo."""

import time
from dataclasses import dataclass
from random import Random
from typing import Any

from ledgerfold.indexer.markets.targets import DeployedOn, Target
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.chain import Chain
from ledgerfold.indexer.simulator.markets.loading import load
from ledgerfold.indexer.simulator.markets.parts import Raw

_DOLLARS = {"XLM": 0.17, "USDX": 1.0, "EURX": 1.16, "BTCX": 64_000.0}
_ASSETS = {code: xdr.contract(-100 - number) for number, code in enumerate(_DOLLARS)}
_UNIT = 10**7


@dataclass
class _Reserve:
    code: str
    dollars: float
    usual_utilization: float
    excess: float = 0  # over the usual utilization
    price_age: float = 0

    def drift(self, random: Random) -> None:
        self.dollars *= random.lognormvariate(0, 0.01)
        self.excess = 0.95 * self.excess + random.gauss(0, 0.015)

    @property
    def supplied(self) -> int:
        return round(self.dollars / _DOLLARS[self.code] * _UNIT)

    @property
    def borrowed(self) -> int:
        return round(self.supplied * min(max(self.usual_utilization + self.excess, 0), 0.99))


@dataclass
class _Market:
    target: Target
    reserves: list[_Reserve]
    admin: Raw
    oracle: str
    max_dev: int = 10
    status: int = 1
    slowest_price: int = 280  # seconds


class MarketActivity:
    """Four markets, from sound to shaky. They are on the chain from the start, and each `step` moves them."""

    def __init__(self, chain: Chain, *, seed: int = 0) -> None:
        self.chain = chain
        self._random = Random(seed)
        pool = DeployedOn("Blend", "Blend V2 pool")
        self._markets = [
            _Market(
                Target("harbor", "Harbor", "BlendAdapter", xdr.contract(-110), deployed_on=pool),
                [_Reserve("XLM", 9e6, 0.15), _Reserve("USDX", 12e6, 0.4), _Reserve("EURX", 7e6, 0.3)],
                _account(-110, signers=5, threshold=3, operations=0),
                xdr.contract(-120),
            ),
            _Market(
                Target("meadow", "Meadow", "BlendAdapter", xdr.contract(-111), deployed_on=pool),
                [_Reserve("XLM", 2e6, 0.2), _Reserve("USDX", 1e6, 0.68), _Reserve("BTCX", 3e5, 0.1)],
                _account(-111, signers=1, threshold=0, operations=2),
                xdr.contract(-121),
                slowest_price=500,
            ),
            _Market(
                Target("quarry", "Quarry", "BlendAdapter", xdr.contract(-112), deployed_on=pool),
                [_Reserve("XLM", 8e5, 0.3), _Reserve("USDX", 6e4, 0.87)],
                _account(-112, signers=1, threshold=0, operations=14),
                xdr.contract(-122),
                max_dev=0,
                status=3,
            ),
            _Market(
                Target("lantern", "Lantern", "KineticAdapter", xdr.contract(-113)),
                [_Reserve("USDX", 5e5, 0.5), _Reserve("XLM", 3e5, 0.1), _Reserve("BTCX", 2e5, 0.05)],
                _account(-113, signers=3, threshold=2, operations=1),
                xdr.contract(-123),
                slowest_price=900,
            ),
        ]
        self.step()

    @property
    def targets(self) -> list[Target]:
        return [market.target for market in self._markets]

    def step(self, now: int | None = None) -> list[Raw]:
        """Moves each market to a new state as of `now` (by default, the present), and gives those states."""
        states = []
        for market in self._markets:
            for reserve in market.reserves:
                reserve.drift(self._random)
                reserve.price_age = self._random.uniform(5, market.slowest_price)
            describe = _blend if market.target.adapter == "BlendAdapter" else _kinetic
            states.append(describe(market, int(time.time()) if now is None else now))
            load(self.chain, states[-1])
        return states


def _account(number: int, *, signers: int, threshold: int, operations: int) -> Raw:
    account = {"highThreshold": threshold, "signerCount": signers, "recentOps": operations, "activityWindowDays": 30}
    return {"address": xdr.account(number), "isContract": False, "account": account}


def _common(market: _Market, now: int) -> dict[str, Any]:
    return {"oracleId": market.oracle, "admin": market.admin, "oracleAdmin": market.admin, "fetchedAt": now}


def _price(reserve: _Reserve, decimals: int, now: int) -> Raw:
    return {"value": str(round(_DOLLARS[reserve.code] * 10**decimals)), "timestamp": now - int(reserve.price_age)}


def _blend(market: _Market, now: int) -> Raw:
    feed = {"index": 0, "address": xdr.contract(-130), "resolution": 300, "decimals": 14}
    ratios = {"cFactor": "8000000", "lFactor": "8500000", "util": "7000000", "maxUtil": "9000000"}
    rates = {"dRate": str(10**12), "bRate": str(10**12)}
    return _common(market, now) | {
        "poolId": market.target.contract_id,
        "oracleDecimals": 7,
        "status": market.status,
        "minCollateral": str(5 * _UNIT),
        "oracleConfig": {"maxAge": 900, "baseAssets": [], "oracles": [feed]},
        "reserves": [
            {
                "asset": _ASSETS[reserve.code],
                "config": {"decimals": 7, **ratios, "enabled": True},
                "data": {**rates, "bSupply": str(reserve.supplied), "dSupply": str(reserve.borrowed)},
                "price": _price(reserve, 7, now),
                "priceConfig": {"upstreamAsset": f"Other:{reserve.code}", "oracleIndex": 0, "maxDev": market.max_dev},
            }
            for reserve in market.reserves
        ],
    }


def _kinetic(market: _Market, now: int) -> Raw:
    return _common(market, now) | {
        "routerId": market.target.contract_id,
        "oraclePriceDecimals": 14,
        "paused": False,
        "oracleConfig": {
            "maxPriceChangeBps": 100 * market.max_dev,
            "priceStalenessThreshold": 3600,
            "priceCacheTtl": 30,
            "paused": False,
        },
        "reserves": [
            {
                "asset": _ASSETS[reserve.code],
                "decimals": 7,
                "flags": {"active": True, "frozen": False, "borrowingEnabled": True, "paused": False},
                "suppliedRaw": str(reserve.supplied),
                "borrowedRaw": str(reserve.borrowed),
                "price": _price(reserve, 14, now),
                "priceConfig": {
                    "enabled": True,
                    "maxAge": None,
                    "source": "batchAdapter",
                    "feedId": reserve.code,
                    "manualOverrideActive": False,
                    "breakerBaseline": _price(reserve, 14, now)["value"],
                },
            }
            for reserve in market.reserves
        ],
    }
