from bisect import bisect
from itertools import accumulate, pairwise
from random import Random
from statistics import median

import pytest

from ledgerfold.indexer.pace import Pace


def follow(periods, interval=1.0):
    """On a clock of its own: the time of each poll, and how long each ledger waited for one."""
    closes, pace, polls = list(accumulate(periods)), Pace(interval), [0.0]
    while polls[-1] < closes[-1]:
        pace.saw(bisect(closes, polls[-1]), polls[-1])
        polls.append(pace.poll_after(polls[-1]))
    return polls, [next(poll for poll in polls if poll >= close) - close for close in closes]


def between(shortest, longest, count=200):
    random = Random(0)
    return [random.uniform(shortest, longest) for _ in range(count)]


@pytest.mark.parametrize("periods", [between(4.9, 5.1), between(4.5, 6.5)])
def test_at_stellars_cadence_a_ledger_waits_half_as_long_for_fewer_polls(periods):
    polls, waits = follow(periods)
    assert median(waits) < 0.3
    assert len(polls) < 0.9 * polls[-1]


@pytest.mark.parametrize("interval", [0.25, 1, 5])
@pytest.mark.parametrize("periods", [between(0.1, 1), between(2, 4), between(4, 9), between(0.1, 30)])
def test_no_cadence_gets_more_polls_than_the_interval_allows_or_a_long_silence(periods, interval):
    polls, waits = follow(periods, interval)
    assert len(polls) - 1 <= polls[-1] / interval + 1e-6
    assert max(waits) <= 4 * interval


def test_a_stalled_node_is_asked_once_an_interval():
    polls, _ = follow([5] * 10 + [100])
    assert {later - earlier for earlier, later in pairwise(polls[-80:])} == {1}


def test_a_chain_that_quickens_is_soon_followed_without_rests():
    _, waits = follow([5] * 10 + [1] * 50)
    assert max(waits[-30:]) <= 1
