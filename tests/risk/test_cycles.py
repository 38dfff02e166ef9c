import asyncio
import json

import msgspec
import psycopg
import pytest
from structlog.testing import capture_logs

from ledgerfold.indexer.markets import cycles, observations
from ledgerfold.indexer.markets.attempts import Budget
from ledgerfold.indexer.markets.errors import ContractError, DecodeError, RateLimited, TransportError
from ledgerfold.indexer.markets.observations import Failed
from ledgerfold.readmodel.risk.scoring import decode_state, score
from ledgerfold.schema.tasks import background
from tests.indexing import until
from tests.risk.logged import failed
from tests.risk.observing import HANG, STATE, Script, logged, observer


def outcomes(runs):
    return {run.market: (run.error.kind if isinstance(run, Failed) else "ok", run.attempts) for run in runs}


async def test_sequences_have_no_gap_though_writers_race_and_roll_back(database):
    async def write(number):
        async with database.connection() as connection, connection.transaction(force_rollback=number % 3 == 0):
            await observations.append(connection, failed("a"), failed("b"))

    await asyncio.gather(*map(write, range(12)))

    assert [sequence for sequence, _, _ in await observations.documents(database, 0, 99, 99)] == list(range(1, 17))
    assert [sequence for sequence, _, _ in await observations.documents(database, 3, 5, 99)] == [4, 5]


@pytest.mark.parametrize("change", ["delete from {}", "update {} set ok = true", "truncate {}"])
async def test_log_refuses_change(database, change):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        await database.rows(change.format("ledgerfold.observations"))


async def test_ok_run_holds_what_it_takes_to_score_it_again(database):
    await observer(database, Script()).once()

    [run] = await logged(database)
    state = decode_state(run.adapter, bytes(run.raw))
    assert (state, run.first_ledger, run.last_ledger, run.replies[0].hash) == (STATE, 7, 9, "00" * 32)
    again = score(run.adapter, state, run.published.methodology_version)
    assert (run.published.methodology_version, run.published.safety_score) == (1, again.safety_score)
    assert bytes(run.published.factors) == msgspec.json.encode(again.factors)


async def test_only_transient_errors_are_retried_and_no_failure_touches_another_market(database):
    script = Script(
        a=[RateLimited("429"), TransportError("reset")],
        b=[TransportError("reset")] * 2 + [RateLimited("429")] * 9,
        c=[ContractError("no")],
        d=[DecodeError("odd")],
        e=[ZeroDivisionError()],
        f=[RateLimited("429", retry_after=3600)],
    )

    report = await observer(database, script, "abcdefg").once()

    assert outcomes(await logged(database)) == {
        "a": ("ok", 3),
        "b": ("rate_limited", 3),
        "c": ("contract", 1),
        "d": ("decode", 1),
        "e": ("internal", 1),
        "f": ("rate_limited", 1),
        "g": ("ok", 1),
    }
    assert (report.ran, report.ok, report.failed) == (7, 2, 5)


async def test_attempt_that_runs_out_of_time_is_cancelled(database):
    script = Script(a=[HANG] * 3, b=[HANG])

    await observer(database, script, "ab", budget=Budget(attempt=0.02, base_delay=0)).once()

    assert outcomes(await logged(database)) == {"a": ("timeout", 3), "b": ("ok", 2)}
    assert script.cancelled == {"a": 3, "b": 1}


async def test_market_with_no_time_left_gets_a_run_that_says_so(database):
    with capture_logs() as log:
        await observer(database, Script(a=[HANG]), "abc", budget=Budget(cycle=0.2)).once()

    runs = outcomes(await logged(database))
    assert (runs["a"], runs["c"]) == (("timeout", 1), ("out_of_budget", 0))
    assert any(line["event"].startswith("[budget] 3 markets") for line in log)


@pytest.mark.parametrize(
    ("concurrency", "now", "queued", "deadline"),
    [(1, 0, 3, 12), (1, 3, 2, 22), (1, 30, 0, 42), (2, 0, 3, 22), (1, 0, 9, 10), (1, 38, 2, 42), (1, 50, 0, 42)],
)
def test_deadline_leaves_an_attempt_for_each_market_still_queued(concurrency, now, queued, deadline):
    assert Budget(concurrency=concurrency).deadline(now, 42, queued) == deadline


@pytest.mark.parametrize(
    ("failures", "left", "retry_after", "wait"),
    [(1, 9, 0, 1), (2, 9, 0, 2), (3, 9, 0, 4), (4, 99, 0, None), (2, 3, 0, None), (1, 9, 5, 5), (1, 6, 5, None)],
)
def test_wait_doubles_while_attempts_and_time_are_left(failures, left, retry_after, wait):
    assert Budget(attempts=4).wait_after(failures, left, retry_after) == wait


async def test_unmeasured_markets_go_first_then_the_slowest_and_results_keep_the_listed_order(database):
    await observer(database, Script(), "ab").once()
    a, b = await logged(database)
    async with database.transaction() as connection:
        replace = msgspec.structs.replace
        await observations.append(connection, replace(a, duration_ms=5), replace(b, duration_ms=9), failed("c"))
    script = Script()

    report = await observer(database, script, "abcd").once()

    assert (script.asked, [each.id for each in report.results]) == (list("cdba"), list("abcd"))


async def test_no_more_markets_are_read_at_once_than_the_concurrency(database):
    gate = asyncio.Event()
    script = Script(a=[gate], b=[gate], c=[gate])
    async with background(observer(database, script, "abc", budget=Budget(concurrency=2)).once()) as cycle:
        await until(lambda: len(script.asked) >= 2)
        assert (await logged(database), script.asked) == ([], ["a", "b"])
        gate.set()
        assert (await cycle).ok == 3


async def test_published_error_names_no_server_and_no_key(database):
    error = ContractError("http://127.0.0.1:1/sesame-key said sesame-key\0 to 127.0.0.1:1")

    report = await observer(database, Script(a=[error])).once()

    assert report.results[0].error == "[server] said [redacted]\ufffd to [server]"


async def test_market_dropped_from_the_list_keeps_its_runs(database):
    await observer(database, Script(), "ab").once()
    await observer(database, Script(), "b").once()

    assert await database.rows("select id, listed from ledgerfold.markets order by id") == [("a", False), ("b", True)]
    assert len(await logged(database)) == 3


async def test_overtaken_cycle_appends_nothing(database):
    script = Script(a=[gate := asyncio.Event()])
    async with background(observer(database, script).once()) as cycle:
        await until(lambda: script.asked)
        async with database.transaction() as connection:
            await cycles.begin(connection)
        gate.set()
        with pytest.raises(cycles.NoCycle, match="Another process"):
            await cycle

    assert await logged(database) == []


async def test_workers_share_one_schedule_and_a_request_gets_a_cycle_that_began_after_it(database):
    script = Script(a=[gate := asyncio.Event(), ContractError("second")])
    async with background(observer(database, script).run()), background(observer(database, script).run()):
        await until(lambda: script.asked)
        async with background(asyncio.gather(cycles.request_cycle(database), cycles.request_cycle(database))) as both:
            while len(await database.rows("select id from ledgerfold.cycle_requests")) < 2:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            gate.set()
            one, other = map(json.loads, await both)

    assert one == other
    assert (one["results"][0]["error"], "safetyScore" in one["results"][0], "alerts" in one) == ("second", False, False)
    assert (script.asked, await cycles.is_due(database, 300)) == (["a", "a"], False)


async def test_cycles_repeat_by_themselves(database):
    script = Script()
    async with background(observer(database, script, interval=0.01).run()):
        await until(lambda: len(script.asked) > 3)

    assert len(await logged(database)) >= 3


async def test_request_is_refused_with_no_worker_and_gives_up_on_a_stuck_one(database):
    with pytest.raises(cycles.NoCycle, match="No worker"):
        await cycles.request_cycle(database)
    script = Script(a=[HANG])
    async with background(observer(database, script).run()):
        await until(lambda: script.asked)
        with pytest.raises(cycles.NoCycle, match="No cycle ended"):
            await cycles.request_cycle(database, patience=0.05)
