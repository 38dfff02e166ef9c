"""How current the data is, in the one form that `/ready`, `/api/stats` and `/api/contracts` share."""

from collections.abc import Sequence

from msgspec import Struct

from ledgerfold.api.settings import ApiSettings
from ledgerfold.api.wire import Time, timestamp
from ledgerfold.readmodel.status import ContractStatus, Status


class Lag(Struct, rename="camel", kw_only=True):
    last_indexed_ledger: int | None  # the last that is scanned and folded whole, with or without events
    observed_tip_ledger: int | None
    ledgers_behind: int | None
    estimated_lag_seconds: int | None
    seconds_since_update: int | None
    indexer_stale: bool


class Halt(Struct, rename="camel"):
    detected_at: Time
    contract_id: str | None
    last_ledger: int
    detail: str


def lag_of(status: Status | None, contracts: Sequence[ContractStatus], settings: ApiSettings) -> Lag:
    """Each figure is that of the contract which is worst off."""
    last = status.indexed_ledger(contracts) if status else None
    tip = max((each.latest_ledger for each in contracts if each.latest_ledger), default=None)
    behind = status.ledgers_behind(contracts) if status else None
    waits = [each.seconds_since_poll for each in contracts if each.to_ledger is not None]
    idle = max((seconds for seconds in waits if seconds is not None), default=None)
    return Lag(
        last_indexed_ledger=last,
        observed_tip_ledger=tip,
        ledgers_behind=behind,
        estimated_lag_seconds=None if behind is None else round(behind * settings.ledger_close_time),
        seconds_since_update=idle,
        indexer_stale=idle is not None and idle > settings.stale_after,
    )


def halt_of(status: Status, contract: str | None) -> Halt | None:
    """A halt stops every contract, so it is shown as that of whichever is asked about."""
    reorg = status.reorg
    return Halt(timestamp(reorg.detected_at), contract, reorg.ledger, reorg.detail) if reorg else None
