"""The risk registry, as the operator configured it."""

import msgspec

from ledgerfold.indexer.markets.attempts import Budget
from ledgerfold.indexer.markets.settings import Registry
from ledgerfold.indexer.markets.targets import MAINNET_TARGETS, Target
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.files import PROJECT_FILE, read_market_entries
from ledgerfold.scripts.forms import conceal_secret_keys
from ledgerfold.scripts.settings import Settings

_SLACK = 2.0  # seconds in a cycle, beyond one attempt for each market


def registry_of(settings: Settings, targets: tuple[Target, ...] | None = None) -> Registry | None:
    """None while it is off."""
    if not (settings.risk_rpc_url and settings.risk_horizon_url):
        return None
    targets = targets or listed_markets()
    budget = Budget(
        attempt=settings.risk_attempt_timeout_ms / 1000,
        attempts=settings.risk_retry_attempts,
        base_delay=settings.risk_retry_base_delay_ms / 1000,
        concurrency=settings.risk_cycle_concurrency,
    )
    given = settings.risk_cycle_budget_ms
    cycle = given / 1000 if given else max(budget.cycle, budget.needed_for(len(targets)) + _SLACK)
    return Registry(
        Endpoint(settings.risk_rpc_url),
        Endpoint(settings.risk_horizon_url),
        targets,
        interval=settings.risk_interval_ms / 1000,
        budget=msgspec.structs.replace(budget, cycle=cycle),
        webhook=Endpoint(settings.risk_alert_webhook_url) if settings.risk_alert_webhook_url else None,
        alert_threshold=settings.risk_alert_threshold,
    )


def listed_markets() -> tuple[Target, ...]:
    """The built-in markets, and then each `[[markets]]` entry. One with a built-in id takes that market's place."""
    added: dict[str, Target] = {}
    mistakes = []
    for number, entry in enumerate(read_market_entries(), 1):
        try:
            target = msgspec.convert(entry, Target)
        except msgspec.ValidationError as mistake:
            mistakes.append(f"Entry {number} of markets in {PROJECT_FILE} cannot be used: {mistake}.")
            continue
        if added.setdefault(target.id, target) is not target:
            mistakes.append(f"Entry {number} of markets in {PROJECT_FILE} repeats the id {target.id!r}.")
    if mistakes:
        raise LedgerfoldError(conceal_secret_keys("\n".join(mistakes)))
    return tuple(({each.id: each for each in MAINNET_TARGETS} | added).values())
