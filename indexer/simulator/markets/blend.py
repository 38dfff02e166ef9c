"""A Blend V2 pool and its oracle aggregator."""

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


def install(state: State, raw: Raw, stored: bool) -> None:
    _pool(state, raw, stored)
    _oracle(state, raw, stored)


def _pool(state: State, raw: Raw, stored: bool) -> None:
    assets = xdr.vec(*(xdr.address(reserve["asset"]) for reserve in raw["reserves"]))
    storage = {xdr.symbol("ResList"): assets} if stored else {}
    for index, reserve in enumerate(raw["reserves"]):
        asset, config, data = xdr.address(reserve["asset"]), reserve["config"], reserve["data"]
        storage[variant("ResConfig", asset)] = xdr.struct(
            index=xdr.u32(index),
            decimals=xdr.u32(config["decimals"]),
            c_factor=xdr.u32(int(config["cFactor"])),
            l_factor=xdr.u32(int(config["lFactor"])),
            util=xdr.u32(int(config["util"])),
            max_util=xdr.u32(int(config["maxUtil"])),
            enabled=xdr.boolean(config["enabled"]),
        )
        storage[variant("ResData", asset)] = xdr.struct(
            b_rate=xdr.i128(int(data["bRate"])),
            d_rate=xdr.i128(int(data["dRate"])),
            b_supply=xdr.i128(int(data["bSupply"])),
            d_supply=xdr.i128(int(data["dSupply"])),
            last_time=xdr.u64(raw["fetchedAt"]),
        )
    settings = xdr.struct(
        oracle=xdr.address(raw["oracleId"]),
        status=xdr.u32(raw["status"]),
        min_collateral=xdr.i128(int(raw["minCollateral"])),
        bstop_rate=xdr.u32(2_000_000),
        max_positions=xdr.u32(6),
    )
    admin = install_admin(state, raw["admin"], "Admin", raw["fetchedAt"])
    state.replace(raw["poolId"], storage, instance={xdr.symbol("Config"): settings, **admin})
    state.define(raw["poolId"], "get_reserve_list", always(assets))


def _oracle(state: State, raw: Raw, stored: bool) -> None:
    oracle, config = raw["oracleId"], raw["oracleConfig"]
    priced = {stellar(each["asset"]): _price_config(c) for each in raw["reserves"] if (c := each["priceConfig"])}
    settings = {
        ("Decimals", "decimals"): xdr.u32(raw["oracleDecimals"]),
        ("MaxAge", "max_age"): xdr.u64(config["maxAge"]),
        ("Oracles", "oracles"): xdr.vec(*map(_feed, config["oracles"])),
        ("Assets", "asset_configs"): xdr.mapping(dict(sorted(priced.items()))),
        ("Base", "base"): variant("Other", xdr.symbol("USD")),
    }
    instance = install_admin(state, raw.get("oracleAdmin"), "Admin", raw["fetchedAt"])
    if config["baseAssets"]:
        instance[xdr.symbol("BaseAssets")] = xdr.vec(*map(stellar, config["baseAssets"]))
    for (key, function), value in settings.items():
        state.define(oracle, function, always(value))
        if stored:
            instance[xdr.symbol(key)] = value
    state.replace(oracle, {}, instance=instance)
    prices = {stellar(each["asset"]): optional(_price, each["price"]) for each in raw["reserves"]}
    state.define(oracle, "lastprice", looking_up(prices))


def _feed(feed: Raw) -> bytes:
    numbers = {name: xdr.u32(feed[name]) for name in ("index", "resolution", "decimals")}
    return xdr.struct(numbers, address=xdr.address(feed["address"]))


def _price_config(config: Raw) -> bytes:
    kind, _, name = config["upstreamAsset"].partition(":")
    return xdr.struct(
        asset=stellar(name) if kind == "Stellar" else variant(kind, xdr.symbol(name)),
        oracle_index=xdr.u32(config["oracleIndex"]),
        max_dev=xdr.u32(config["maxDev"]),
    )


def _price(price: Raw) -> bytes:
    return xdr.struct(price=xdr.i128(int(price["value"])), timestamp=xdr.u64(price["timestamp"]))
