"""Whether the registry's scores are current."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, TypeAlias

Health: TypeAlias = Literal["healthy", "degraded", "down"]


def stale_minutes(last_success: datetime | None, now: datetime) -> int | None:
    return max(0, (now - last_success) // timedelta(minutes=1)) if last_success else None


def health_of(staleness: Sequence[int | None], threshold: int, down_multiplier: float) -> Health:
    """Takes each market's `stale_minutes`. A fresh failure alone changes nothing."""
    known = [minutes for minutes in staleness if minutes is not None]
    if not known or min(known) > max(threshold, threshold * down_multiplier):
        return "down"
    return "healthy" if len(known) == len(staleness) and max(known) <= threshold else "degraded"
