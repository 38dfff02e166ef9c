"""The raw state of a lending market: everything that a score is computed from, as it is logged.

A field with a default is one that only methodology 2 uses. None there means "not read": it is left out of the JSON,
and is never scored at its best value. The limits are checked on decoding, and keep every formula finite.
"""

from typing import Annotated

from msgspec import Meta, Struct

Fixed = Annotated[str, Meta(pattern=r"\A-?[0-9]{1,39}\Z")]  # a fixed-point integer of up to 128 bits, in decimal
Decimals = Annotated[int, Meta(ge=0, le=255)]
Count = Annotated[int, Meta(ge=0)]
Time = Annotated[int, Meta(ge=0, le=253_402_300_799)]  # Unix seconds, up to the end of the year 9999


class _Raw(Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Signer(_Raw):
    key: str
    weight: Count


class Account(_Raw):
    high_threshold: Count
    signer_count: Count
    recent_ops: Count  # anyone's operations within the window, on Horizon's first page of 200
    activity_window_days: Count
    medium_threshold: Count | None = None  # Horizon's `med_threshold`, at which Soroban authorises an account
    signers: list[Signer] | None = None  # all of them, the master key included, even at weight 0
    # Whole days since it last sent a transaction, up to the window. Only its own signers can move its sequence number.
    idle_days: Count | None = None


class Admin(_Raw):
    address: str
    is_contract: bool
    account: Account | None
    controller: "Admin | None" = None  # of a contract: the admin that its instance storage names, if it names one


class Price(_Raw):
    value: Fixed
    timestamp: int


class BlendFeed(_Raw):
    index: int
    address: str
    resolution: int
    decimals: int


class BlendOracleConfig(_Raw):
    max_age: int
    base_assets: list[str]
    oracles: list[BlendFeed]


class BlendReserveConfig(_Raw):
    decimals: Decimals
    c_factor: Fixed
    l_factor: Fixed
    util: Fixed
    max_util: Fixed
    enabled: bool


class BlendReserveData(_Raw):
    d_rate: Fixed
    b_rate: Fixed
    b_supply: Fixed
    d_supply: Fixed


class BlendPriceConfig(_Raw):
    upstream_asset: str
    oracle_index: int
    max_dev: int


class BlendReserve(_Raw):
    asset: str
    config: BlendReserveConfig
    data: BlendReserveData
    price: Price | None
    price_config: BlendPriceConfig | None


class BlendState(_Raw):
    pool_id: str
    oracle_id: str
    oracle_decimals: Decimals
    status: int
    min_collateral: Fixed
    admin: Admin
    oracle_config: BlendOracleConfig
    reserves: list[BlendReserve]
    fetched_at: Time
    oracle_admin: Admin | None = None  # the admin that the oracle's instance storage names, read like the market's
    closed_at: Time | None = None  # the close time of the newest ledger that any of the reads saw


class KineticOracleConfig(_Raw):
    max_price_change_bps: int
    price_staleness_threshold: int
    price_cache_ttl: int
    paused: bool


class KineticFlags(_Raw):
    active: bool
    frozen: bool
    borrowing_enabled: bool
    paused: bool


class KineticPriceConfig(_Raw):
    enabled: bool
    max_age: int | None
    source: str  # batchAdapter, customOracle or reflector
    feed_id: str | None
    manual_override_active: bool
    breaker_baseline: Fixed | None


class KineticReserve(_Raw):
    asset: str
    decimals: Decimals
    flags: KineticFlags
    supplied_raw: Fixed
    borrowed_raw: Fixed
    price: Price | None
    price_config: KineticPriceConfig | None


class KineticState(_Raw):
    router_id: str
    oracle_id: str
    oracle_price_decimals: Decimals
    paused: bool
    admin: Admin
    oracle_config: KineticOracleConfig
    reserves: list[KineticReserve]
    fetched_at: Time
    oracle_admin: Admin | None = None  # as in BlendState
    closed_at: Time | None = None


RawState = BlendState | KineticState
STATES: dict[str, type[RawState]] = {"blend": BlendState, "kinetic": KineticState}  # by adapter name
