"""Reads a Blend V2 pool and its oracle aggregator."""

from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import fields

from ledgerfold.indexer.markets import states
from ledgerfold.indexer.markets.adapter import PriceData, Sources
from ledgerfold.indexer.markets.contracts import Address, Asset, Contracts, Key, fits, shaped
from ledgerfold.indexer.markets.errors import ContractError, NoSuchFunction
from ledgerfold.schema.tasks import all_of

# The function that gives each of an aggregator's settings, for a build that stores it under another name.
_GETTERS = {
    "Decimals": "decimals",
    "MaxAge": "max_age",
    "Oracles": "oracles",
    "Assets": "asset_configs",
    "Base": "base",
}


class _PoolConfig(Struct):
    oracle: Address
    status: int
    min_collateral: int = 0
    admin: Address | None = None


class _Pool(Struct, rename="pascal"):
    config: _PoolConfig
    admin: Address | None = None


class _ReserveConfig(Struct):
    decimals: int
    c_factor: int
    l_factor: int
    util: int
    max_util: int
    enabled: bool = True


class _ReserveData(Struct):
    b_rate: int
    d_rate: int
    b_supply: int
    d_supply: int


class _AssetConfig(Struct):
    asset: Asset
    oracle_index: int
    max_dev: int


class _Oracle(Struct, rename="pascal"):
    decimals: int
    max_age: int
    oracles: list[states.BlendFeed]
    # A map whose keys are vecs arrives as pairs, unless it is empty.
    assets: list[tuple[Asset, _AssetConfig]] | Annotated[dict[Any, Any], Meta(max_length=0)]
    base: Asset
    base_assets: list[Asset] = []


async def read(sources: Sources, pool_id: str) -> states.BlendState:
    contracts, listing = sources.contracts, Key(pool_id, "ResList")
    await contracts.load(Key(pool_id), listing)
    pool: _Pool = shaped(await contracts.instance(pool_id), _Pool, Key(pool_id))
    if not (admin := pool.admin or pool.config.admin):
        raise ContractError(f"Pool {pool_id} names no admin.")
    listed = await contracts.stored(listing) or await contracts.call(pool_id, "get_reserve_list", returns=Any)
    assets: list[str] = shaped(listed, list[Address], listing)
    if not assets:
        raise ContractError(f"Pool {pool_id} has no reserves.")

    oracle_id = pool.config.oracle
    await contracts.load(Key(oracle_id), *(key for asset in assets for key in _reserve_keys(pool_id, asset)))
    instance = await contracts.instance(oracle_id)
    oracle = await _oracle(contracts, oracle_id, instance)
    pricing = dict(oracle.assets)
    bases = dict.fromkeys(address for kind, address in (oracle.base, *oracle.base_assets) if kind == "Stellar")
    reserves = (_reserve(contracts, pool_id, oracle_id, asset, pricing.get(("Stellar", asset))) for asset in assets)
    return states.BlendState(
        pool_id=pool_id,
        oracle_id=oracle_id,
        oracle_decimals=oracle.decimals,
        status=pool.config.status,
        min_collateral=str(pool.config.min_collateral),
        oracle_config=states.BlendOracleConfig(oracle.max_age, list(bases), oracle.oracles),
        admin=await sources.admin(admin),
        oracle_admin=await sources.admin_named_in(instance),
        reserves=await all_of(*reserves),  # last, so that prices have no time to age
        fetched_at=sources.now(),
    )


async def _oracle(contracts: Contracts, oracle_id: str, instance: dict[str, Any]) -> _Oracle:
    settings, missing = dict(instance), []
    for field in fields(_Oracle):
        name = field.encode_name
        # Some builds use a name for something else: `Assets` may be a plain list.
        if (function := _GETTERS.get(name)) and not fits(settings.get(name), field.type):
            try:
                settings[name] = await contracts.call(oracle_id, function, returns=Any)
            except NoSuchFunction:
                missing.append(f"{function}()")
    if missing:
        raise ContractError(f"Oracle {oracle_id} cannot be graded: it has no {', '.join(missing)}.")
    oracle: _Oracle = shaped(settings, _Oracle, f"Oracle {oracle_id}")
    if not oracle.oracles:
        raise ContractError(f"Oracle {oracle_id} lists no price feeds.")
    return oracle


def _reserve_keys(pool_id: str, asset: str) -> tuple[Key, Key]:
    return Key(pool_id, ("ResConfig", asset)), Key(pool_id, ("ResData", asset))


async def _reserve(
    contracts: Contracts, pool_id: str, oracle_id: str, asset: str, pricing: _AssetConfig | None
) -> states.BlendReserve:
    config_key, data_key = _reserve_keys(pool_id, asset)
    config = await contracts.required(config_key, _ReserveConfig)
    data = await contracts.required(data_key, _ReserveData)
    price: PriceData | None = await contracts.call(oracle_id, "lastprice", ("Stellar", asset), returns=PriceData | None)
    return states.BlendReserve(
        asset=asset,
        config=states.BlendReserveConfig(
            decimals=config.decimals,
            c_factor=str(config.c_factor),
            l_factor=str(config.l_factor),
            util=str(config.util),
            max_util=str(config.max_util),
            enabled=config.enabled,
        ),
        data=states.BlendReserveData(
            d_rate=str(data.d_rate), b_rate=str(data.b_rate), b_supply=str(data.b_supply), d_supply=str(data.d_supply)
        ),
        price=price.raw() if price else None,
        price_config=states.BlendPriceConfig(":".join(pricing.asset), pricing.oracle_index, pricing.max_dev)
        if pricing
        else None,
    )
