"""The registry's tables. They hold no prose, which is written from an observation only when it is shown."""

from datetime import datetime

from ledgerfold.readmodel import Number, Row, table


@table("runs", key=("market", "observation"))
class Run(Row):
    """One for each observation. A run that failed has an error, and any other what was published at the time."""

    market: str
    observation: Number
    run_at: datetime
    error: str | None = None
    computed_at: datetime | None = None
    published_methodology: Number | None = None
    published_score: Number | None = None


@table("scores", key=("market", "methodology", "observation"))
class Score(Row):
    """One for each methodology, for each run that succeeded."""

    market: str
    methodology: Number
    observation: Number
    safety_score: Number | None  # withheld from a market that is not scorable
    collateral_safety: Number
    oracle_safety: Number
    admin_key_safety: Number
    liquidity_safety: Number
    utilization_safety: Number
