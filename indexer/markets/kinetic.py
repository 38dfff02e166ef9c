"""Reads a Kinetic (K2) router, its tokens and its oracle."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ledgerfold.indexer.markets import states
from ledgerfold.indexer.markets.adapter import PriceData, Sources
from ledgerfold.indexer.markets.contracts import Address, Contracts, Key, fits, shaped
from ledgerfold.indexer.markets.errors import CallFailed, ContractError
from ledgerfold.schema.tasks import all_of

T = TypeVar("T")

PRICE_DECIMALS = 14


class _Router(Struct, rename="upper"):
    padmin: Address
    oracle: Address


class _Configuration(Struct):
    data_low: int

    def bits(self, first: int, count: int = 1) -> int:
        return self.data_low >> first & (1 << count) - 1


class _ReserveData(Struct):
    a_token_address: Address
    debt_token_address: Address
    configuration: _Configuration


class _OracleConfig(Struct):
    max_price_change_bps: int
    price_staleness_threshold: int


class _AssetConfig(Struct):
    enabled: bool
    max_age: int | None = None
    feed_id: str | None = None
    batch_adapter: str | None = None
    custom_oracle: str | None = None
    manual_override_price: int | None = None
    override_expiry_timestamp: int | None = None

    @property
    def source(self) -> str:
        if self.batch_adapter is not None and self.feed_id is not None:
            return "batchAdapter"
        return "reflector" if self.custom_oracle is None else "customOracle"


async def read(sources: Sources, router_id: str) -> states.KineticState:
    contracts = sources.contracts
    router: _Router = shaped(await contracts.instance(router_id), _Router, Key(router_id))
    instance = await contracts.instance(router.oracle)
    admin, oracle_admin = await sources.admin(router.padmin), await sources.admin_named_in(instance)
    paused: bool = await contracts.call(router_id, "is_paused", returns=bool)
    assets: list[str] = await contracts.call(router_id, "get_reserves_list", returns=list[Address])
    if not assets:
        raise ContractError(f"Router {router_id} has no reserves.")
    unpriced = await all_of(*(_reserve(contracts, router_id, asset) for asset in assets))
    prices = await _prices(contracts, router.oracle, assets)
    fetched_at = sources.now()  # not before: a simulation runs at the node's clock, and may date a price by it
    configs = await all_of(*(_price_config(contracts, router.oracle, asset, fetched_at) for asset in assets))
    return states.KineticState(
        router_id=router_id,
        oracle_id=router.oracle,
        oracle_price_decimals=PRICE_DECIMALS,
        paused=paused,
        admin=admin,
        oracle_admin=oracle_admin,
        oracle_config=await _oracle_config(contracts, router.oracle, instance),
        reserves=[
            replace(reserve, price=price, price_config=config)
            for reserve, price, config in zip(unpriced, prices, configs, strict=True)
        ],
        fetched_at=fetched_at,
    )


async def _reserve(contracts: Contracts, router_id: str, asset: str) -> states.KineticReserve:
    data: _ReserveData = await contracts.call(router_id, "get_current_reserve_data", asset, returns=_ReserveData)
    supplied: int = await contracts.call(data.a_token_address, "total_supply", returns=int)
    borrowed: int = await contracts.call(data.debt_token_address, "total_supply", returns=int)
    bits = data.configuration.bits
    flags = states.KineticFlags(
        active=bool(bits(50)), frozen=bool(bits(51)), borrowing_enabled=bool(bits(52)), paused=bool(bits(53))
    )
    return states.KineticReserve(asset, bits(42, 8), flags, str(supplied), str(borrowed), None, None)


async def _prices(contracts: Contracts, oracle_id: str, assets: list[str]) -> list[states.Price | None]:
    """One asset without a price fails the whole call, so then each is asked for alone."""
    wanted = tuple(("Stellar", asset) for asset in assets)
    prices: list[PriceData] | None = await _unless_it_fails(
        lambda: contracts.call(oracle_id, "get_asset_prices_vec_fresh", wanted, returns=list[PriceData])
    )
    if prices is not None and len(prices) == len(assets):
        return [price.raw() for price in prices]
    if len(assets) == 1:
        return [None]
    return [price for (price,) in await all_of(*(_prices(contracts, oracle_id, [asset]) for asset in assets))]


async def _price_config(contracts: Contracts, oracle_id: str, asset: str, now: int) -> states.KineticPriceConfig | None:
    config: _AssetConfig | None = await _unless_it_fails(
        lambda: contracts.call(oracle_id, "get_asset_config", ("Stellar", asset), returns=_AssetConfig | None)
    )
    if config is None:
        return None
    baseline: int | None = await _unless_it_fails(
        lambda: contracts.call(oracle_id, "get_last_price", ("Stellar", asset), returns=int | None)
    )
    overridden = config.manual_override_price is not None and (config.override_expiry_timestamp or 0) > now
    return states.KineticPriceConfig(
        enabled=config.enabled,
        max_age=config.max_age,
        source=config.source,
        feed_id=config.feed_id,
        manual_override_active=overridden,
        breaker_baseline=None if baseline is None else str(baseline),
    )


async def _oracle_config(contracts: Contracts, oracle_id: str, instance: dict[str, Any]) -> states.KineticOracleConfig:
    if not fits(settings := instance.get("OracleConfig"), _OracleConfig):
        settings = await contracts.call(oracle_id, "get_oracle_config", returns=Any)
    config: _OracleConfig = shaped(settings, _OracleConfig, f"The configuration of {oracle_id}")
    return states.KineticOracleConfig(
        max_price_change_bps=config.max_price_change_bps,
        price_staleness_threshold=config.price_staleness_threshold,
        price_cache_ttl=shaped(instance.get("PriceCacheTtl", 0), int, Key(oracle_id, "PriceCacheTtl")),
        paused=await contracts.call(oracle_id, "is_paused", returns=bool),
    )


async def _unless_it_fails(call: Callable[[], Awaitable[T]]) -> T | None:
    """The contract's own refusal is a fact about the market. Any other failure is ours, and fails the reading.

    A node that fails to read an entry tells the contract that there is none, so a refusal counts only if it repeats.
    """
    for _ in range(2):
        with suppress(CallFailed):
            return await call()
    return None
