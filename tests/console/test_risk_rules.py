from datetime import UTC, datetime, timedelta
from typing import get_args
from urllib.parse import parse_qs

import pytest

from ledgerfold.api.console.risk import chart
from ledgerfold.api.console.risk.listing import COVERAGE, View, groups_of, statuses_of
from ledgerfold.readmodel.risk.queries import Market, Run, Standing
from ledgerfold.readmodel.risk.unscored import CoverageStatus, unscored

START = datetime(2026, 8, 20, tzinfo=UTC)


def run(minute, score=50, version=2, error=None):
    at = START + timedelta(minutes=minute)
    return Run(minute, at, error, at, version, score, score, [])


def failure(minute):
    return run(minute, None, None, "The node hung up.")


def market(name, success=None):
    identity = name.lower(), name, "stellar", "BlendAdapter", None, None, None, None, None
    return Standing(Market(*identity, last_run=success, last_success=success), None)


MARKETS = [
    market("Zero", run(0, 0)),
    market("Waiting"),
    market("Écu", run(0, 70)),
    market("Dune", run(0, 70)),
    market("Fjord", run(0, 70)),
    market("Emptied", run(0, None)),
]


def listed(**view):
    groups = groups_of(View(**view), MARKETS, unscored()[:2])
    return [(group.ranked, [getattr(each, "market", each).name for each in group.entries]) for group in groups]


@pytest.mark.parametrize(
    ("query", "parameters"),
    [
        ("q=&status=all&sort=score-desc", {}),
        ("status=nope&sort=NAME&q=%00", {}),
        ("status=out-of-category", {}),  # it has no members
        ("sort=name&sort=score-asc&status=off-chain-state", {"sort": "name", "status": "off-chain-state"}),
        ("sort=nope&sort=name", {}),
        ("q=++" + "a" * 70, {"q": "a" * 64}),
    ],
)
def test_the_url_gives_the_view_and_a_link_omits_defaults(query, parameters):
    assert View.of(parse_qs(query), statuses_of(unscored()[:2])).parameters == parameters


def test_only_scores_are_ranked_and_equals_go_by_name_either_way():
    rest = [["Waiting"], ["Emptied"], ["Templar"], ["K2 SolvBTC / xSolvBTC market"]]
    assert listed() == [(True, ["Dune", "Écu", "Fjord", "Zero"]), *((False, each) for each in rest)]
    assert listed(sort="score-asc") == [(False, each) for each in [["Zero", "Dune", "Écu", "Fjord"], *rest]]
    assert listed(status="scored") == listed()[:3]
    assert listed(status="not-scored") == listed()[3:]
    assert listed(status="off-chain-state") == [(False, ["Templar"])]


def test_sorting_by_name_merges_every_kind():
    names = ["Dune", "Écu", "Emptied", "Fjord", "K2 SolvBTC / xSolvBTC market", "Templar", "Waiting", "Zero"]
    assert listed(sort="name") == [(False, names)]


def test_a_search_folds_case_accents_and_punctuation():
    assert listed(q="ECU") == listed(q="écu") == [(True, ["Écu"])]
    assert listed(q="solvbtc--XSOLV") == listed(q="solvbtc_iso") == [(False, ["K2 SolvBTC / xSolvBTC market"])]
    assert listed(q="solvbtcxsolv") == []


def test_every_coverage_status_has_a_label_in_order():
    assert tuple(COVERAGE) == get_args(CoverageStatus)


@pytest.mark.parametrize(
    ("runs", "breaks"),
    [
        ([], []),
        ([failure(0), run(5, 0), failure(10)], [[]]),
        ([run(0), failure(5), failure(10), run(15), run(20)], [[], ["failed run"], []]),
        ([run(0), run(5, None), run(10)], [[], ["not scorable"]]),
        ([run(0, version=1), run(5)], [[], ["methodology changed"]]),
        ([run(0), run(5), run(20)], [[], [], []]),  # exactly three times the cadence
        ([run(0), run(5), run(21)], [[], [], ["gap in the runs"]]),  # the cadence is the lower median
        ([run(0), run(0), run(0), run(900)], [[], [], [], []]),
    ],
)
def test_the_line_breaks_where_scores_cannot_be_joined(runs, breaks):
    assert [point.breaks for point in chart.published(runs)] == breaks


def test_a_rescored_line_runs_through_a_change_of_methodology():
    assert [point.breaks for point in chart.rescored([run(0, version=1), run(5)], 2)] == [[], []]


def test_a_break_is_drawn_as_a_marked_hole_and_never_as_zero():
    spec = chart.spec_of(chart.rescored([run(0, 40), failure(5), run(10, 60)], 2))
    assert (spec["series"][0]["values"], spec["min"], spec["max"]) == ([40, None, 60], 0, 100)
    assert spec["marks"] == [{"x": spec["x"][1]}]
