"""A Kinetic router, with its tokens and its oracle."""

from hashlib import sha256

from stellar_sdk import StrKey
from stellar_sdk.scval import from_vec
from stellar_sdk.xdr import SCVal

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.markets.parts import (
    Raw,
    always,
    install_admin,
    looking_up,
    optional,
    stellar,
    variant,
)
from ledgerfold.indexer.simulator.state import State

_FLAG_BITS = {"active": 50, "frozen": 51, "borrowingEnabled": 52, "paused": 53}
_OTHER_BITS = 7500 | 8000 << 14 | 10_500 << 28 | 1000 << 57  # ratios on both sides of those that are read
_PRICE_SOURCE = xdr.contract(-2)


def install(state: State, raw: Raw, stored: bool) -> None:
    router, reserves = raw["routerId"], raw["reserves"]
    admin = install_admin(state, raw["admin"], "PADMIN", raw["fetchedAt"])
    state.replace(router, {}, instance={xdr.symbol("ORACLE"): xdr.address(raw["oracleId"]), **admin})
    data = {xdr.address(each["asset"]): _reserve(state, router, each) for each in reserves}
    state.define(router, "is_paused", always(xdr.boolean(raw["paused"])))
    state.define(router, "get_reserves_list", always(xdr.vec(*data)))
    state.define(router, "get_current_reserve_data", looking_up(data))
    _oracle(state, raw, stored)


def _reserve(state: State, router: str, reserve: Raw) -> bytes:
    def token(supply: str) -> bytes:
        contract = StrKey.encode_contract(sha256(f"{router} {reserve['asset']} {supply}".encode()).digest())
        state.define(contract, "total_supply", always(xdr.i128(int(reserve[supply]))))
        return xdr.address(contract)

    flags = sum(reserve["flags"][name] << bit for name, bit in _FLAG_BITS.items())
    return xdr.struct(
        a_token_address=token("suppliedRaw"),
        debt_token_address=token("borrowedRaw"),
        configuration=xdr.struct(
            data_low=xdr.u128(_OTHER_BITS | reserve["decimals"] << 42 | flags), data_high=xdr.u128(0)
        ),
    )


def _oracle(state: State, raw: Raw, stored: bool) -> None:
    oracle, config = raw["oracleId"], raw["oracleConfig"]
    settings = xdr.struct(
        max_price_change_bps=xdr.u32(config["maxPriceChangeBps"]),
        price_staleness_threshold=xdr.u64(config["priceStalenessThreshold"]),
    )
    instance = install_admin(state, raw.get("oracleAdmin"), "ADMIN", raw["fetchedAt"])
    instance[variant("PriceCacheTtl")] = xdr.u64(config["priceCacheTtl"])
    state.replace(oracle, {}, instance=instance | ({variant("OracleConfig"): settings} if stored else {}))
    state.define(oracle, "get_oracle_config", always(settings))
    state.define(oracle, "is_paused", always(xdr.boolean(config["paused"])))

    prices, configs, baselines = {}, {}, {}
    for reserve in raw["reserves"]:
        asset = stellar(reserve["asset"])
        if price := reserve["price"]:
            prices[asset] = xdr.struct(price=xdr.u128(int(price["value"])), timestamp=xdr.u64(price["timestamp"]))
        configs[asset] = xdr.void()
        if pricing := reserve["priceConfig"]:
            configs[asset] = _asset_config(pricing, raw["fetchedAt"])
            baselines[asset] = optional(lambda text: xdr.u128(int(text)), pricing["breakerBaseline"])

    def price_all(assets: bytes) -> bytes:
        """One asset without a price fails the whole call."""
        price_of = looking_up(prices)
        return xdr.vec(*(price_of(each.to_xdr_bytes()) for each in from_vec(SCVal.from_xdr_bytes(assets))))

    state.define(oracle, "get_asset_prices_vec_fresh", price_all)
    state.define(oracle, "get_asset_config", looking_up(configs))
    state.define(oracle, "get_last_price", looking_up(baselines))


def _asset_config(config: Raw, now: int) -> bytes:
    overridden = config["manualOverrideActive"]
    return xdr.struct(
        enabled=xdr.boolean(config["enabled"]),
        max_age=optional(xdr.u64, config["maxAge"]),
        feed_id=optional(xdr.string, config["feedId"]),
        batch_adapter=optional(xdr.address, _PRICE_SOURCE if config["source"] == "batchAdapter" else None),
        custom_oracle=optional(xdr.address, _PRICE_SOURCE if config["source"] == "customOracle" else None),
        manual_override_price=optional(xdr.u128, 10**14 if overridden else None),
        override_expiry_timestamp=optional(xdr.u64, now + 86400 if overridden else None),
    )
