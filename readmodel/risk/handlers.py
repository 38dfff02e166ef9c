"""The `risk` projection: every observation, scored under every methodology."""

from ledgerfold.indexer.coverage import SCORING
from ledgerfold.indexer.markets import observations
from ledgerfold.readmodel import Event, Projection, Rows, event
from ledgerfold.readmodel.risk.scoring import decode_state, score_all
from ledgerfold.readmodel.risk.tables import Run, Score

risk = Projection(SCORING, version=1, rebuilds=True)


@event()
class Logged(Event):
    """Its origin's value is an observation's JSON, and its ledger is that observation's sequence number."""


@risk.on
def observed(event: Logged, runs: Rows[Run], scores: Rows[Score]) -> None:
    number, seen = event.origin.ledger, observations.decode(event.origin.value)
    market, run_at = seen.market, event.origin.closed_at
    if isinstance(seen, observations.Failed):
        runs.add(Run(market, number, run_at, error=seen.error.message))
        return
    then = seen.published
    runs.add(Run(market, number, run_at, None, then.computed_at, then.methodology_version, then.safety_score))
    for each in score_all(seen.adapter, decode_state(seen.adapter, bytes(seen.raw))):
        scores.add(Score(market, each.methodology, number, each.safety_score if each.scorable else None, *each.values))
