"""Made-up observations of the four markets, each with as many reserves as it has on mainnet."""

import random
from datetime import UTC, datetime
from uuid import UUID

import msgspec
from msgspec import Raw

from ledgerfold.indexer.markets import states
from ledgerfold.indexer.markets.observations import Failed, Observed, Problem, Published, Source
from ledgerfold.indexer.markets.targets import MAINNET_TARGETS
from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel.risk.scoring import score

TARGETS = {each.id: each for each in MAINNET_TARGETS}
ADAPTERS = {each.id: each.adapter.removesuffix("Adapter").lower() for each in MAINNET_TARGETS}
RESERVES = {"blend": 3, "yieldblox": 8, "etherfuse": 5, "kinetic": 4}
FETCHED_AT = 1_787_000_000

_SIGNERS = [states.Signer(xdr.account(n), 1) for n in range(3)]
_ADMIN = states.Admin(xdr.account(0), False, states.Account(2, 3, 4, 30, 2, _SIGNERS, 1))


def state_of(market, seed=0, *, emptied=False):
    """Each seed gives other balances and prices."""
    draw = random.Random(f"{market} {seed}")
    blend, reserves = ADAPTERS[market] == "blend", []
    for n in range(RESERVES[market]):
        supplied = 0 if emptied else draw.randrange(10**12, 10**14)
        amounts = str(supplied), str(supplied * draw.randrange(70) // 100)
        price = draw.randrange(10**6, 10**7) * (1 if blend else 10**7)
        priced = states.Price(str(price), FETCHED_AT - draw.randrange(600))
        reserves.append((_blend_reserve if blend else _kinetic_reserve)(xdr.contract(10 + n), *amounts, priced))
    pool, oracle, rest = xdr.contract(1), xdr.contract(2), (reserves, FETCHED_AT, _ADMIN, FETCHED_AT)
    if blend:
        config = states.BlendOracleConfig(900, [], [states.BlendFeed(0, xdr.contract(3), 300, 14)])
        return states.BlendState(pool, oracle, 7, 1, "50000000", _ADMIN, config, *rest)
    return states.KineticState(pool, oracle, 14, False, _ADMIN, states.KineticOracleConfig(900, 900, 60, False), *rest)


def _blend_reserve(asset, supplied, borrowed, price):
    config = states.BlendReserveConfig(7, "7500000", "7500000", "5000000", "9000000", True)
    data = states.BlendReserveData("1071234567890", "1031234567890", supplied, borrowed)
    return states.BlendReserve(asset, config, data, price, states.BlendPriceConfig(f"Stellar:{asset}", 0, 10))


def _kinetic_reserve(asset, supplied, borrowed, price):
    config = states.KineticPriceConfig(True, None, "reflector", None, False, price.value)
    return states.KineticReserve(
        asset, 7, states.KineticFlags(True, False, True, False), supplied, borrowed, price, config
    )


def scored(market, seed=0, methodology=2, **options):
    return score(ADAPTERS[market], state_of(market, seed, **options), methodology)


def observed(market, seed=0, *, at=None, published_under=2, **options):
    at, then = at or datetime.now(UTC), scored(market, seed, published_under, **options)
    prose = (Raw(msgspec.json.encode(each)) for each in (then.factors, then.operational_state))
    draw = random.Random(seed)
    return Observed(
        market=market,
        run_at=at,
        attempts=1,
        duration_ms=900,
        adapter=ADAPTERS[market],
        raw=Raw(msgspec.json.encode(state_of(market, seed, **options))),
        first_ledger=100,
        last_ledger=101,
        closed_at=at,
        published=Published(published_under, then.safety_score if then.scorable else None, at, *prose),
        replies=[Source(UUID(bytes=draw.randbytes(16)), draw.randbytes(32).hex()) for _ in range(RESERVES[market] + 3)],
    )


def failed(market, *, at=None):
    error = Problem("transport", "The node hung up.")
    return Failed(market=market, run_at=at or datetime.now(UTC), attempts=3, duration_ms=3000, error=error)
