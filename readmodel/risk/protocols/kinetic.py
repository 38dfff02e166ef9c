"""Kinetic routers."""

from ledgerfold.indexer.markets.states import KineticFlags, KineticPriceConfig, KineticState
from ledgerfold.readmodel.risk.rules.inputs import (
    OPERATIONS,
    FeedNote,
    Market,
    OracleNotes,
    Reserve,
    Switch,
    Unscale,
    short,
)

_PRICE_DECIMALS = 14
_KINK_PERCENT = 80  # of the interest-rate curve


def market(raw: KineticState, unscale: Unscale) -> Market:
    oracle = raw.oracle_config
    threshold = oracle.price_staleness_threshold
    cap = unscale(_KINK_PERCENT, 2, 1)
    reserves = []
    for each in raw.reserves:
        price, feed = each.price, each.price_config
        reserves.append(
            Reserve(
                asset=each.asset,
                supplied=unscale(int(each.supplied_raw), each.decimals, 1),
                borrowed=unscale(int(each.borrowed_raw), each.decimals, 1),
                cap=cap,
                price=unscale(int(price.value), _PRICE_DECIMALS, 1) if price else None,
                priced_at=price.timestamp if price else 0,
                is_base=False,
                interval=oracle.price_cache_ttl,
                limit=threshold if feed is None or feed.max_age is None else min(feed.max_age, threshold),
                max_move_bps=oracle.max_price_change_bps if _has_baseline(feed) else 0,
                is_bypassed=oracle.paused or (feed is not None and (feed.manual_override_active or not feed.enabled)),
            )
        )
    return Market(reserves, None, raw.admin, raw.oracle_admin, raw.fetched_at, raw.closed_at)


def _has_baseline(feed: KineticPriceConfig | None) -> bool:
    return feed is not None and feed.breaker_baseline is not None and int(feed.breaker_baseline) != 0


def oracle_notes(raw: KineticState) -> OracleNotes:
    oracle = raw.oracle_config
    feeds, sources, overridden = [], [], []
    for each in raw.reserves:
        feed = each.price_config
        name = (feed.feed_id if feed else None) or each.asset
        if oracle.max_price_change_bps <= 0:
            reason = f"the circuit breaker is off ({oracle.max_price_change_bps} bps)"
        elif feed is None:
            reason = "the oracle has no entry for the asset, so nothing bounds a move"
        elif not _has_baseline(feed):
            reason = "the circuit breaker has no baseline to compare with"
        else:
            reason = f"the circuit breaker bounds a move to {oracle.max_price_change_bps} bps"
        feeds.append(FeedNote(name, oracle.price_staleness_threshold, reason))
        sources.append(f"{name} {feed.source if feed else 'no entry'}")
        if feed and feed.manual_override_active:
            overridden.append(name)
    return OracleNotes(
        feeds,
        f"Circuit breaker: {oracle.max_price_change_bps} bps. Sources: {', '.join(sources) or 'none'}. "
        f"Active manual override: {', '.join(overridden) or 'none'}.",
    )


def switches(raw: KineticState) -> list[Switch]:
    found = [_switch("The router", f"router.is_paused() = {_flag(raw.paused)}", OPERATIONS if raw.paused else ())]
    for each in raw.reserves:
        flags = each.flags
        source = (
            f"ReserveConfiguration({short(each.asset)}) active={_flag(flags.active)} frozen={_flag(flags.frozen)} "
            f"borrowing_enabled={_flag(flags.borrowing_enabled)} paused={_flag(flags.paused)}"
        )
        found.append(_switch(f"Reserve {short(each.asset)}", source, _blocked(flags)))
    return found


def _blocked(flags: KineticFlags) -> tuple[str, ...]:
    if flags.paused or not flags.active:
        return OPERATIONS
    if flags.frozen:
        return ("supply", "borrow")
    return () if flags.borrowing_enabled else ("borrow",)


def _switch(subject: str, source: str, blocked: tuple[str, ...]) -> Switch:
    detail = f"{subject} blocks: {', '.join(blocked)}." if blocked else "Nothing is blocked."
    return Switch(source, blocked, "admin" if blocked else "indeterminate", detail)


def _flag(value: bool) -> str:
    return "true" if value else "false"
