import random

import pytest
from structlog.testing import capture_logs

from ledgerfold.indexer.log import Log
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.position import just_before
from ledgerfold.readmodel import Rows, builds, fold
from ledgerfold.readmodel.projector import Projector
from ledgerfold.schema.database import Fenced
from tests.readmodel.tally import CONTRACT, Counter, Step, emit, tally


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ({"name": "a", "action": "raise", "other": "it"}, "ValueError: refused it"),
        ({"name": "a", "amount": 2**60}, "Misfit: counters: total must be an int under 2**53"),
        ({"name": "a", "action": "halve"}, "Misfit: counters: total must be an int under 2**53, not float"),
        ({"name": "a", "action": "nul"}, "Misfit: counters: successor must be a str with no NUL or lone surrogate"),
        ({"name": "a", "action": "rename", "other": "b"}, "Misfit: counters: a row's key cannot change"),
        ({"name": "é" * 257}, "Misfit: counters: name is in a key or an index, so it must be at most 512 bytes"),
        (
            {"name": "a", "action": "pass_on"},
            "Misfit: counters: name must be a str with no NUL or lone surrogate, not NoneType",
        ),
    ],
)
async def test_a_bad_event_is_quarantined_with_its_reason_and_leaves_no_trace(chain, tallying, bad, reason):
    emit(chain, "a", amount=2)
    chain.close()
    await tallying.catch_up()
    quarantined = emit(chain, **bad)
    emit(chain, "a", amount=3)
    chain.close()
    await tallying.catch_up()
    assert await tallying.rows(Counter) == [Counter("a", 5)]
    assert await tallying.quarantine() == {quarantined: reason}


async def test_a_misfit_is_quarantined_even_if_the_next_event_overwrites_it(chain, tallying):
    too_large = emit(chain, "a", amount=2**60)
    emit(chain, "a", "replace", 4)
    chain.close()
    await tallying.catch_up()
    assert list(await tallying.quarantine()) == [too_large]


async def test_an_undecodable_event_costs_only_itself(chain, tallying):
    broken = chain.emit(CONTRACT, [xdr.symbol("step"), xdr.string("a")], b"\0\0\0\x10\0\0\0\1\xff\xff\xff\xff")
    chain.emit(CONTRACT, [], b"junk")
    emit(chain, "a")
    chain.close()
    await tallying.catch_up()
    assert await tallying.rows(Counter) == [Counter("a", 1)]
    assert await tallying.quarantine() == {broken: "DecodeError: the value is cut short or malformed"}


def play(chain, model, rng):
    """Emits one random step, and applies it to a plain dict."""
    name, other, amount = rng.choice("abcdefgh"), rng.choice("abcdefgh"), rng.randrange(100)
    action = rng.choice(["add", "add", "replace", "delete", "link", "pass_on", "raise", "halve"])
    emit(chain, name, action, amount, other)
    total, successor = model.get(name, (0, None))
    match action:
        case "add":
            model[name] = (total + amount, successor)
        case "replace":
            model[name] = (amount, None)
        case "delete":
            model.pop(name, None)
        case "link":
            model[name] = (total, other)
        case "pass_on" if successor:
            theirs = model.get(successor, (0, None))
            model[successor] = (theirs[0] + amount, theirs[1])


@pytest.mark.parametrize("seed", range(4))
async def test_rows_equal_a_plain_model_whatever_the_pages_restarts_and_cache_size(chain, tallying, monkeypatch, seed):
    rng, model = random.Random(seed), {}
    monkeypatch.setattr(fold, "MAX_CACHED_ROWS", rng.choice([0, 3]))
    tallying.configure(page_limit=rng.choice([3, 10_000]))
    for _ in range(4):
        tallying.start()
        for _ in range(4):
            for _ in range(rng.randrange(1, 15)):
                play(chain, model, rng)
            chain.close()
            await tallying.catch_up()
        await tallying.stop()
    expected, quarantined = [Counter(name, *model[name]) for name in sorted(model)], await tallying.quarantine()
    assert await tallying.rows(Counter) == expected
    traced = await tallying.traced_rows(Counter)
    await tallying.reindex()
    assert (await tallying.traced_rows(Counter), await tallying.quarantine()) == (traced, quarantined)


async def test_a_row_names_the_event_that_added_it_and_the_last_that_changed_it(chain, tallying):
    added, _ = emit(chain, "a"), emit(chain, "b")
    chain.close()
    await tallying.catch_up()
    changed, replaced = emit(chain, "a"), emit(chain, "b", "replace", 1)
    emit(chain, "a", amount=0)
    emit(chain, "a", "raise")
    chain.close()
    await tallying.catch_up()
    assert await tallying.traced_rows(Counter) == [
        Counter("a", 2, first_event=added, last_event=changed),
        Counter("b", 1, first_event=replaced, last_event=replaced),
    ]


@pytest.mark.parametrize("folded_before", [False, True])
async def test_of_two_writers_at_one_checkpoint_the_second_is_fenced(chain, database, tallying, folded_before):
    [projection] = tallying.projections
    await tallying.reindex()
    if folded_before:
        await tallying.catch_up()
    tallying.projections = []
    emit(chain, "a")
    chain.close()
    await tallying.catch_up()
    live = await builds.live_build(database, "tally")
    first, second = (Projector(Log(database), projection, live) for _ in range(2))
    await first.catch_up()
    with pytest.raises(Fenced):
        await second.catch_up()
    tallying.projections = [projection]
    assert await tallying.rows(Counter) == [Counter("a", 1)]


async def test_lost_connections_quarantine_nothing_and_double_nothing(chain, database, tallying):
    tallying.configure(page_limit=20)
    tallying.start()
    for _ in range(3):
        for _ in range(200):
            emit(chain, "a")
        chain.close()
        await database.rows(
            """select pg_terminate_backend(pid) from pg_sleep(0.05), pg_stat_activity
               where datname = current_database() and application_name like 'worker %'"""
        )
    await tallying.catch_up()
    assert (await tallying.rows(Counter), await tallying.quarantine()) == ([Counter("a", 600)], {})


async def test_a_write_that_postgres_refuses_halts_the_projection_and_says_why(chain, database, tallying):
    await tallying.catch_up()
    live = await builds.live_build(database, "tally")
    table = live.name_of(Counter.__table__).as_string()
    await database.rows(f"alter table {table} add constraint never check (false)")
    emit(chain, "a")
    chain.close()

    async def error():
        return (await builds.live_build(database, "tally")).error

    assert 'violates check constraint "never"' in await tallying.run_until(error)
    assert await tallying.quarantine() == {}
    await database.rows(f"alter table {table} drop constraint never")
    await tallying.catch_up()
    assert (await tallying.rows(Counter), await error()) == ([Counter("a", 1)], None)


async def test_a_projection_that_halts_stops_just_before_the_bad_event_and_says_why(chain, database, tallying):
    tallying.projections = [tally(halts=True)]
    emit(chain, "a")
    bad = emit(chain, "a", "raise", other="it")
    emit(chain, "a")
    chain.close()

    async def error():
        return (live := await builds.live_build(database, "tally")) and live.error

    assert await tallying.run_until(error) == f"Event {bad} failed: ValueError: refused it"
    for _ in ("live", "rebuilt"):
        assert (await tallying.rows(Counter), await tallying.quarantine()) == ([Counter("a", 1)], {})
        assert (await builds.live_build(database, "tally")).checkpoints[CONTRACT].span.through == just_before(bad)
        await tallying.reindex()


async def test_a_record_of_a_failure_outlives_the_rebuild_that_resolves_it(chain, database, tallying):
    def forgiving(event: Step, counters: Rows[Counter]) -> None:
        counters[event.name].total += 1

    bad = emit(chain, "a", "raise")
    chain.close()
    await tallying.catch_up()
    records = "select id, event_id, resolution from ledgerfold.failures"
    await tallying.reindex()
    assert await database.rows(records) == [(1, bad, None)]
    tallying.projections = [tally(handler=forgiving)]
    await tallying.reindex()
    assert await database.rows(records) == [(1, bad, "replayed")]


async def test_a_flood_of_bad_events_costs_a_log_line_a_page_and_no_good_event(chain, tallying):
    for _ in range(2000):
        for action in ("raise", "halve", "add"):
            emit(chain, "a", action)
    chain.close()
    with capture_logs() as lines:
        await tallying.catch_up()
    assert (await tallying.rows(Counter), len(await tallying.quarantine())) == ([Counter("a", 2000)], 4000)
    assert {line["count"] for line in lines if line.get("action") == "quarantine"} == {4000}
