import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledgerfold.indexer import log, watchlist
from ledgerfold.indexer.backfill.filling import plan
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel import Child
from ledgerfold.readmodel.builds import live_build
from ledgerfold.readmodel.deployments import is_outdated
from ledgerfold.readmodel.rebuild import reindex
from ledgerfold.readmodel.status import read_status
from ledgerfold.readmodel.testing import at, fold
from ledgerfold.readmodel.verifying import check_read_model
from ledgerfold.schema.errors import LedgerfoldError
from tests.readmodel.nursery import FACTORY, Heard, Say, nursery, say, words

POOL, SHARE, OTHER = map(xdr.contract, (2, 3, 4))


@pytest.fixture
async def factory(indexer):
    indexer.projections = [nursery()]
    await indexer.watch({FACTORY: ["nursery"]})
    return indexer


async def heard(indexer):
    return words(await indexer.rows(Heard))


async def polled(indexer):
    return [each.contract for each in (await indexer.coverage()).watches.values() if each.polled]


async def stoppage(indexer):
    async def error():
        [projection] = (await read_status(indexer.database)).projections
        return projection.version and projection.error

    return await indexer.run_until(error)


def one_at_a_time(script):
    """The rule, the slow way: always the earliest event not yet folded of a contract that is watched by its ledger."""
    since, order = {FACTORY: 0}, []
    while due := [n for n, (ledger, who, _) in enumerate(script) if n not in order and since.get(who, 99) <= ledger]:
        order.append(due[0])
        ledger, _, child = script[due[0]]
        since.setdefault(child, ledger)
    return list(map(str, order))


contracts = st.sampled_from([FACTORY, POOL, SHARE, OTHER])


@given(st.lists(st.tuples(st.integers(1, 3), contracts, contracts | st.just("")), min_size=8), st.integers(1, 3))
def test_the_order_is_that_of_folding_one_event_at_a_time(script, pause):
    script.sort(key=lambda each: each[0])
    events = [at(Say(str(n), child), contract=who, ledger=ledger) for n, (ledger, who, child) in enumerate(script)]
    folded = fold(nursery(), [each for each in events if each.ledger <= pause], contract=FACTORY)
    folded.then(each for each in events if each.ledger > pause)
    assert words(folded.rows(Heard)) == one_at_a_time(script)


def test_watching_an_account_or_deleting_a_child_is_quarantined():
    folded = fold(nursery(), [Say("new", POOL), Say("new", xdr.account(1)), Say("forget", POOL)], strict=False)
    account, deletion = (each.reason for each in folded.quarantine)
    assert "is no contract id" in account
    assert "cannot be deleted" in deletion
    assert folded.rows(Child) == [Child(POOL)]


def test_a_constructor_that_halts_takes_its_announcement_back():
    events = [Say("first", ""), at(Say("bad", "nonsense"), contract=POOL), at(Say("new", POOL), same_transaction=True)]
    folded = fold(nursery(halts=True), events, strict=False)
    assert (words(folded.rows(Heard)), folded.rows(Child), len(folded.quarantine)) == (["first"], [], 1)


@pytest.mark.parametrize("beside", [{}, {"all": []}])
async def test_live_folding_a_restart_a_rebuild_and_verify_agree(chain, database, factory, monkeypatch, beside):
    monkeypatch.setattr(log, "READ_SIZE", 2)
    await factory.watch({FACTORY: ["nursery"]} | beside)
    say(chain, POOL, "too early")
    chain.close()
    say(chain, SHARE, "share made")
    say(chain, POOL, "pool made", SHARE)
    say(chain, FACTORY, "before")
    say(chain, POOL, "pool ready")
    say(chain, FACTORY, "new pool", POOL)
    say(chain, OTHER, "a stranger")
    say(chain, SHARE, "minted")
    chain.close(30)
    await factory.catch_up()
    await factory.watch({FACTORY: ["nursery"]} | beside)
    say(chain, POOL, "swapped")
    say(chain, FACTORY, "again", POOL)
    chain.close()
    await factory.catch_up()
    order = ["before", "new pool", "pool made", "share made", "pool ready", "minted", "swapped", "again"]
    assert await heard(factory) == order
    live = await factory.traced_rows(Heard), await factory.traced_rows(Child)
    assert (await check_read_model(Log(database), factory.projections[0])).outcome == "passed"
    await factory.reindex()
    assert (await factory.traced_rows(Heard), await factory.traced_rows(Child)) == live


async def test_many_children_share_streams_and_one_line_of_the_status(chain, database, factory):
    children = [xdr.contract(100 + n) for n in range(60)]
    factory.start()
    for some in (children[:57], children[57:58], children[58:]):
        for child in some:
            say(chain, child, "made")
            say(chain, FACTORY, "new", child)
            chain.close()
        await factory.catch_up()
    for child in children:
        say(chain, child, child)
    chain.close()
    await factory.catch_up()
    assert await heard(factory) == ["new", "made"] * 60 + children
    assert [(each.contract_id, each.children) for each in (await read_status(database)).contracts] == [(FACTORY, 60)]
    await factory.stop()
    await factory.watch({OTHER: []})
    assert await polled(factory) == [OTHER]


async def logged_unfolded(chain, indexer):
    """The factory's events are in the log, and nothing has folded them."""
    indexer.projections = []
    say(chain, FACTORY, "first")
    say(chain, FACTORY, "new", POOL)
    chain.close(20)
    say(chain, POOL, "swapped")
    chain.close()
    await indexer.catch_up()
    indexer.projections = [nursery()]


async def test_reindex_names_a_child_that_no_worker_is_there_to_scan(chain, database, factory):
    await logged_unfolded(chain, factory)
    with pytest.raises(LedgerfoldError, match=f"{POOL}, announced in ledger .* Start a worker"):
        await reindex(Log(database), factory.projections[0], strict=True)
    await factory.catch_up()
    assert await heard(factory) == ["first", "new", "swapped"]


async def test_a_child_that_starts_before_the_nodes_floor_is_a_gap(chain, database, factory):
    await logged_unfolded(chain, factory)
    chain.retention = 5
    assert f"The child {POOL} lacks ledgers" in await stoppage(factory)
    assert await heard(factory) == ["first"]
    assert [each.contract_id for each in (await read_status(database)).contracts if each.open_gaps] == [POOL]
    await watchlist.accept_gaps(database)
    await factory.catch_up()
    assert await heard(factory) == ["first", "new", "swapped"]
    assert (await read_status(database)).projections[0].error is None
    live = await live_build(database, "nursery")
    assert not is_outdated(live.checkpoints, await factory.coverage(), "nursery")
    await database.rows("update ledgerfold.coverage set kind = 'scanned'")  # as a backfill leaves it
    assert is_outdated(live.checkpoints, await factory.coverage(), "nursery")


async def test_a_second_factory_that_announced_a_child_sooner_asks_for_the_ledgers_between(chain, factory):
    say(chain, OTHER, "sooner", POOL)
    sooner = chain.close()
    chain.close(20)
    say(chain, FACTORY, "later", POOL)
    later = chain.close()
    await factory.catch_up()
    await factory.watch({FACTORY: ["nursery"], OTHER: ["nursery"]})
    assert f"--watch {POOL} --from {sooner} --to {later - 1}" in await stoppage(factory)
    wanted = plan(await factory.coverage(), [POOL], range(sooner, later))
    assert [(span.first_ledger, span.last_ledger) for span in wanted[POOL]] == [(sooner, later - 1)]


async def test_a_child_that_is_watched_from_a_later_ledger_stops_the_fold(chain, factory):
    await logged_unfolded(chain, factory)
    factory.configure(start_lookback=2)
    await factory.watch({FACTORY: ["nursery"], POOL: []})
    assert f"ledgerfold backfill --watch {POOL} --from" in await stoppage(factory)
    assert await heard(factory) == ["first"]


async def test_children_of_a_chain_that_is_gone_are_no_longer_polled(chain, factory):
    factory.configure(recover=True)
    for child in (POOL, SHARE, POOL):
        chain.reset(first_ledger=1000)
        say(chain, child, child)
        say(chain, FACTORY, "new", child)
        chain.close(3)

        async def is_folded(child=child):
            return await factory.is_caught_up() and await heard(factory) == ["new", child]

        await factory.run_until(is_folded)
        assert await polled(factory) == [FACTORY, child]
