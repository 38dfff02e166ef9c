"""A market's scores over time. The line joins only scores that are comparable, with nothing missing between them."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low
from typing import Literal, TypeAlias

from msgspec import Struct

from ledgerfold.api.console.filters import utc
from ledgerfold.readmodel.risk.queries import Run

Break: TypeAlias = Literal["failed run", "not scorable", "methodology changed", "gap in the runs"]

_LONGEST_GAP = 3  # times the cadence


class Point(Struct):
    at: datetime
    score: int
    methodology: int | None
    breaks: list[Break]  # why no line leads to it from the point before


def rescored(runs: Sequence[Run], methodology: int) -> list[Point]:
    """Takes runs oldest first, as `published` does."""
    return _points(runs, lambda run: (run.safety_score, methodology))


def published(runs: Sequence[Run]) -> list[Point]:
    return _points(runs, lambda run: (run.published_score, run.published_methodology))


def _points(runs: Sequence[Run], reading: Callable[[Run], tuple[int | None, int | None]]) -> list[Point]:
    cadence = median_low([later.run_at - earlier.run_at for earlier, later in pairwise(runs)] or [timedelta()])
    points: list[Point] = []
    breaks: list[Break] = []
    for run in runs:
        score, methodology = reading(run)
        if score is None:
            breaks.append("failed run" if run.status == "failed" else "not scorable")
            continue
        if points and methodology != points[-1].methodology:
            breaks.append("methodology changed")
        if points and timedelta() < _LONGEST_GAP * cadence < run.run_at - points[-1].at:
            breaks.append("gap in the runs")
        points.append(Point(run.run_at, score, methodology, list(dict.fromkeys(breaks)) if points else []))
        breaks = []
    return points


def spec_of(points: Sequence[Point]) -> dict[str, object]:
    """For the console's chart. A break is a mark, and a place with no value, midway between two points."""
    places: list[tuple[float, int | None]] = []
    marks, steps = [], []
    for point in points:
        why = ", ".join(point.breaks)
        if why:
            midway = (places[-1][0] + point.at.timestamp()) / 2
            places.append((midway, None))
            marks.append({"x": midway})
        said = f"{utc(point.at)}: {point.score} under methodology {point.methodology}"
        steps.append({"index": len(places), "text": f"{said}, after a break ({why})" if why else said})
        places.append((point.at.timestamp(), point.score))
    series = {"label": "Score", "values": [score for _, score in places], "tone": "ink"}
    return {"x": [x for x, _ in places], "series": [series], "min": 0, "max": 100, "marks": marks, "steps": steps}
