"""The score that the run loop stores with an observation."""

from datetime import UTC, datetime

from msgspec import Raw, json

from ledgerfold.indexer.markets.observations import Published
from ledgerfold.indexer.markets.states import RawState
from ledgerfold.readmodel.risk.scoring import score


def publish(adapter: str, raw: RawState, methodology: int) -> Published:
    scored = score(adapter, raw, methodology)
    return Published(
        methodology,
        scored.safety_score if scored.scorable else None,
        datetime.now(UTC),
        Raw(json.encode(scored.factors)),
        Raw(json.encode(scored.operational_state)),
    )
