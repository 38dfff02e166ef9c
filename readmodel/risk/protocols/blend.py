"""Blend V2 pools."""

from ledgerfold.indexer.markets.states import BlendPriceConfig, BlendState
from ledgerfold.readmodel.risk.rules.inputs import (
    FeedNote,
    Market,
    OracleNotes,
    Origin,
    Reserve,
    Switch,
    Unscale,
    short,
)

_RATE_SCALE = 10**12
_ENTRY = ("supply", "borrow")
_BACKSTOP = " The backstop can impose this state without an admin."
_STATUSES: dict[int, tuple[tuple[str, ...], Origin, str]] = {
    0: ((), "admin", "Admin Active: nothing is blocked."),
    1: ((), "protocol", "Active: nothing is blocked."),
    2: (("borrow",), "admin", "Admin On-Ice: borrowing is blocked."),
    3: (("borrow",), "indeterminate", "On-Ice: borrowing is blocked." + _BACKSTOP),
    4: (_ENTRY, "admin", "Admin Frozen: supplying and borrowing are blocked."),
    5: (_ENTRY, "protocol", "Frozen: supplying and borrowing are blocked." + _BACKSTOP),
    6: (_ENTRY, "indeterminate", "Setup: the pool has never opened."),
}


def market(raw: BlendState, unscale: Unscale) -> Market:
    oracle = raw.oracle_config
    reserves = []
    for each in raw.reserves:
        data, decimals, price, feed = each.data, each.config.decimals, each.price, each.price_config
        position = feed.oracle_index if feed else 0
        reserves.append(
            Reserve(
                asset=each.asset,
                supplied=unscale(int(data.b_supply) * int(data.b_rate), decimals, _RATE_SCALE),
                borrowed=unscale(int(data.d_supply) * int(data.d_rate), decimals, _RATE_SCALE),
                cap=unscale(int(each.config.max_util), 7, 1),
                price=unscale(int(price.value), raw.oracle_decimals, 1) if price else None,
                priced_at=price.timestamp if price else 0,
                is_base=each.asset in oracle.base_assets,
                interval=oracle.oracles[position].resolution if 0 <= position < len(oracle.oracles) else 0,
                limit=oracle.max_age,
                max_move_bps=_max_move_bps(feed),
                is_bypassed=False,
            )
        )
    floor = unscale(int(raw.min_collateral), raw.oracle_decimals, 1) or None
    return Market(reserves, floor, raw.admin, raw.oracle_admin, raw.fetched_at, raw.closed_at)


def _max_move_bps(feed: BlendPriceConfig | None) -> int:
    return feed.max_dev * 100 if feed and 0 < feed.max_dev < 100 else 0


def oracle_notes(raw: BlendState) -> OracleNotes:
    feeds, bounds = [], []
    for each in raw.reserves:
        feed = each.price_config
        name = feed.upstream_asset if feed else each.asset
        if feed is None:
            reason = "the oracle has no entry for the asset, so nothing bounds a move"
        elif _max_move_bps(feed):
            reason = f"maxDev bounds a move to {feed.max_dev}%"
        else:
            reason = f"a maxDev of {feed.max_dev} switches the check off"
        feeds.append(FeedNote(name, raw.oracle_config.max_age, reason))
        if each.asset not in raw.oracle_config.base_assets:
            bounds.append(f"{name} {f'{feed.max_dev}%' if feed else 'no entry'}")
    left_out = len(feeds) - len(bounds)
    return OracleNotes(feeds, f"maxDev: {', '.join(bounds) or 'none'}. Base assets left out: {left_out}.")


def switches(raw: BlendState) -> list[Switch]:
    source = f"PoolConfig.status = {raw.status}"
    if raw.status in _STATUSES:
        found = [Switch(source, *_STATUSES[raw.status], level="notOperational" if raw.status == 6 else None)]
    else:
        detail = f"Status {raw.status} is unknown, and so is what it blocks."
        found = [
            Switch(source, (), "indeterminate", detail),
            Switch(source, (), "indeterminate", detail, level="unknown", since=2),
        ]
    for each in raw.reserves:
        if not each.config.enabled:
            detail = f"Reserve {short(each.asset)} is disabled: it refuses supplying and borrowing."
            found.append(Switch(f"ReserveConfig({short(each.asset)}) enabled=false", _ENTRY, "admin", detail, since=2))
    return found
