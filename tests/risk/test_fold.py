from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from ledgerfold.readmodel.risk.handlers import risk
from ledgerfold.readmodel.risk.scoring import METHODOLOGIES
from ledgerfold.readmodel.risk.tables import Run, Score
from ledgerfold.readmodel.testing import at, fold, raw
from tests.risk.logged import failed, observed, scored

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def logged(observation):
    return at(raw([], msgspec.json.encode(observation)), time=observation.run_at)


def test_an_observation_is_scored_under_every_methodology_beside_what_was_published():
    folded = fold(risk, [logged(failed("kinetic", at=NOON)), logged(observed("blend", at=NOON, published_under=1))])
    assert folded.rows(Run) == [
        Run("blend", 2, NOON, None, NOON, 1, scored("blend", methodology=1).safety_score),
        Run("kinetic", 1, NOON, error="The node hung up."),
    ]
    expected = [scored("blend", methodology=each) for each in sorted(METHODOLOGIES)]
    assert folded.rows(Score) == [Score("blend", e.methodology, 2, e.safety_score, *e.values) for e in expected]


def test_an_emptied_market_keeps_its_factors_and_has_no_score():
    folded = fold(risk, [logged(observed("blend", emptied=True))])
    assert [row.safety_score for row in folded.rows(Score)] == [None] * len(METHODOLOGIES)


def test_a_state_that_cannot_be_read_is_quarantined_and_leaves_no_run():
    unreadable = replace(observed("blend"), raw=msgspec.Raw(b"{}"))
    folded = fold(risk, [logged(unreadable), logged(failed("blend"))], strict=False)
    assert [event.ledger for event, _ in folded.quarantine] == [1]
    assert ([run.observation for run in folded.rows(Run)], folded.rows(Score)) == ([2], [])
