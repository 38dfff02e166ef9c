import asyncio

import pytest

from ledgerfold.indexer.log import Log
from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel import builds, fold, projector, verifying
from ledgerfold.readmodel.verifying import check_read_model
from tests.indexing import until
from tests.readmodel.tally import CONTRACT, Counter, emit, tally

ROW = f"tally.counters of {CONTRACT}, row name="


@pytest.fixture
async def folded(chain, tallying):
    emit(chain, "a", amount=5)
    emit(chain, "b")
    emit(chain, "b", "raise")
    chain.close()
    await tallying.catch_up()
    return tallying


async def check(indexer):
    return (await check_read_model(Log(indexer.database), indexer.projections[0]))[1:]


async def tamper(database, statement):
    live = await builds.live_build(database, "tally")
    await database.rows(statement.format(live.name_of(Counter.__table__).as_string()))


async def test_honest_rows_pass_though_the_log_has_gone_on_without_them(chain, folded):
    projections, folded.projections = folded.projections, []
    emit(chain, "a")
    chain.close()
    await folded.catch_up()
    folded.projections = projections
    assert await check(folded) == ("passed", "2 rows and the quarantine equal a fresh fold of the log.")


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("update {} set total = 99", ROW + '"a": total is 99, and a fresh fold gives 5.'),
        ("update {} set successor = ''", ROW + '"a": successor is "", and a fresh fold gives null.'),
        ("update {} set last_event = 'x' where name = 'b'", ROW + '"b": last_event is "x", and a fresh fold gives "0'),
        ("delete from {} where name = 'b'", ROW + '"b": it is missing'),
        ("insert into {0} (deployment, name) select min(deployment), E'c\\n' from {0}", ROW + '"c\\n": it is extra'),
        ("insert into {} (deployment, name) values (77, 'a')", "of the unknown deployment 77"),
        ("delete from ledgerfold.quarantine", f"The quarantine of tally for {CONTRACT}, event 0"),
        ("update ledgerfold.quarantine set reason = 'x'", 'reason is "x", and a fresh fold gives "ValueError'),
        ("update ledgerfold.checkpoints set through = '0000042949672960000-0000000000'", "and the log ends at"),
        ("update ledgerfold.checkpoints set quarantined = 0", "counts 0 quarantined events, and a fresh fold gives 1."),
    ],
)
async def test_tampering_is_named(database, folded, statement, named):
    await tamper(database, statement)
    outcome, detail = await check(folded)
    assert outcome == "differs"
    assert named in detail


async def test_it_passes_beside_a_worker_that_folds_and_swaps(chain, folded):
    async def live():
        while True:
            emit(chain, "a")
            emit(chain, str(chain.latest))
            if chain.close() % 10 == 0:
                await folded.reindex()
            await asyncio.sleep(0.005)

    folded.start()
    living, verdicts = asyncio.create_task(live()), set()

    async def has_seen_the_rows_change():
        verdicts.add(await check(folded))
        return len(verdicts) >= 6

    await until(has_seen_the_rows_change)
    living.cancel()
    assert {outcome for outcome, _ in verdicts} == {"passed"}


async def test_it_passes_when_the_rows_outgrow_the_cache(chain, folded, monkeypatch):
    for amount in range(3):
        for name in range(40):
            emit(chain, str(name), amount=amount)
        chain.close()
    await folded.catch_up()
    monkeypatch.setattr("ledgerfold.indexer.log.READ_SIZE", 15)
    monkeypatch.setattr(fold, "MAX_CACHED_ROWS", 8)
    monkeypatch.setattr(projector, "_COMMIT_ROWS", 4)
    assert await check(folded) == ("passed", "42 rows and the quarantine equal a fresh fold of the log.")


async def test_a_halted_projection_and_one_of_the_whole_network_pass(chain, indexer):
    indexer.projections = [tally(halts=True)]
    await indexer.watch({"all": ["tally"], CONTRACT: ["tally"]})
    for contract, action in [(xdr.contract(2), "add"), (CONTRACT, "add"), (CONTRACT, "raise"), (CONTRACT, "add")]:
        emit(chain, "a", action, contract=contract)
    chain.close()

    async def has_folded_both():
        return await builds.live_build(indexer.database, "tally") and len(await indexer.rows(Counter)) == 2

    await indexer.run_until(has_folded_both)
    assert await check(indexer) == ("passed", "2 rows and the quarantine equal a fresh fold of the log.")


async def test_it_changes_nothing_and_leaves_nothing_when_stopped(database, folded, monkeypatch):
    async def everything():
        kept = ("builds", "checkpoints", "quarantine", "failures", "leases", "counters")
        tables = await database.rows("select oid from pg_class order by oid")
        return [tables] + [await database.rows(f"select * from ledgerfold.{each}") for each in kept]

    async def hang(*arguments):
        comparing.set()
        await asyncio.Event().wait()

    async def is_as_before():
        return await everything() == before

    await database.rows("delete from ledgerfold.failures")
    before, comparing = await everything(), asyncio.Event()
    monkeypatch.setattr(verifying, "_first_difference", hang)
    checking = asyncio.create_task(check(folded))
    await comparing.wait()
    assert (await everything())[1:] == before[1:]
    await tamper(database, "do $$ begin lock table {} nowait; end $$")  # as dropping a retired build would
    checking.cancel()
    await until(is_as_before)


async def test_rows_that_other_code_or_settings_made_are_unverifiable(folded):
    folded.projections = [tally(version=2)]
    assert (await check(folded))[0] == "unverifiable"
    folded.projections = [tally()]
    await folded.database.rows("""update ledgerfold.watches set settings = '{"a": "b"}'""")
    assert (await check(folded))[0] == "unverifiable"
