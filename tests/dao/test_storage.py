"""`verify` on a DAO: its rows against the contract's storage, and against a fresh fold."""

import asyncio

import pytest

from ledgerfold.indexer.log import Log
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.dao import DaoActivity, membership
from ledgerfold.indexer.simulator.dao.entries import key, store_entries
from ledgerfold.indexer.stellar.rpc import Rpc
from ledgerfold.readmodel import builds
from ledgerfold.readmodel.dao import dao
from ledgerfold.readmodel.dao.verifying import check_storage
from ledgerfold.readmodel.verifying import check_read_model
from tests.processes import Commands

DAO, ANA = xdr.contract(0), xdr.account(0)


def close(contract):
    with contract.chain.lock:
        contract.chain.close()
        store_entries(contract)


async def play(indexer, generation=2, ledgers=25):
    activity = DaoActivity(indexer.chain, DAO, generation)
    for _ in range(ledgers):
        activity.add_ledger()
        indexer.chain.close()
    close(activity.dao)
    indexer.projections = [dao]
    await indexer.watch({DAO: ["dao"]})
    await indexer.catch_up()
    return activity.dao


async def check(indexer, patience=0):
    async with Rpc(indexer.endpoint) as rpc:
        return (await check_storage(indexer.database, rpc, DAO, patience=patience))[1:]


async def tamper(database, statement):
    live = await builds.live_build(database, "dao")
    await database.rows(statement.format_map({table.name: live.name_of(table).as_string() for table in live.tables}))


@pytest.mark.parametrize("generation", [1, 2, 3, 4])
async def test_honest_rows_of_every_generation_never_differ(database, indexer, generation):
    await play(indexer, generation, ledgers=80)
    assert (await check_read_model(Log(database), dao)).outcome == "passed"
    outcome, detail = await check(indexer)
    # From g3 the events can leave a loan's total open.
    assert outcome == "passed" or (generation >= 3 and detail.count("such as") == detail.count("not exact") == 1)


async def test_tampering_is_named(indexer):
    await play(indexer)
    member, stranger = f'dao.members of {DAO}, row address="{ANA}"', xdr.account(99)
    of_ana, copy = f"where address = '{ANA}'", "update {members} set address = "
    for statement, named in [
        (f"update {{members}} set contribution = 7 {of_ana}", f"{member}: contribution is 7, and the contract's"),
        (f"update {{members}} set stake = -1 {of_ana}", f"{member}: stake is -1"),
        (f"update {{members}} set name = 'x' {of_ana}", f'{member}: name is "x"'),
        (f"delete from {{members}} {of_ana}", f"{member}: it is missing"),
        (f"{copy} '1' {of_ana}", 'row address="1": it is extra'),
        (f"insert into {{admins}} (deployment, address) select deployment, '{stranger}' from {{dao_state}}", "extra"),
        ("update {loans} set outstanding = 1", "outstanding is 1"),
        ("delete from {loans}", f"dao.loans of {DAO}"),
        ("update {loan_proposals} set votes_for = 999", "row id=0: votes_for is 999"),
        ("update {treasury_proposals} set id = -1 where id = 0", "row id=-1: it is extra"),
        ("update {yield_snapshots} set per_member = -1", "per_member is -1"),
        ("update {dao_state} set total_staked = -1", "total_staked is -1"),
    ]:
        await tamper(indexer.database, statement)
        outcome, detail = await check(indexer)
        assert (outcome, named in detail) == ("differs", True), (statement, detail)
        await indexer.reindex()


async def test_an_archived_entry_is_unverifiable(chain, indexer):
    await play(indexer, ledgers=0)
    chain.state.entry(DAO, key("Member", ANA)).archived = True
    outcome, detail = await check(indexer)
    assert outcome == "unverifiable"
    assert detail.endswith(f'1 archived, such as ["Member","{ANA}"].')


async def test_a_chain_past_the_fold_gives_neither_a_difference_nor_a_pass_until_a_worker_reaches_it(indexer):
    contract = await play(indexer, ledgers=0)
    membership.stake(contract, ANA, 500)
    close(contract)
    await indexer.catch_up()
    membership.leave(contract, ANA)  # which removes one entry and changes others
    membership.join(contract, xdr.account(50))
    close(contract)
    assert (await check(indexer))[0] == "unverifiable"
    checking = asyncio.create_task(check(indexer, patience=60))
    indexer.start()
    assert (await checking)[0] == "passed"


async def test_a_wrong_row_that_the_chain_has_since_come_to_equal_does_not_pass(indexer):
    contract = await play(indexer, ledgers=0)
    for who in contract.members:  # so that no absent entry is what keeps it from passing
        membership.stake(contract, who, 500)
    close(contract)
    await indexer.catch_up()
    close(contract)
    before = await check(indexer)
    membership.stake(contract, ANA, 1)
    close(contract)
    await tamper(indexer.database, f"update {{members}} set stake = 501 where address = '{ANA}'")
    outcome, detail = await check(indexer)
    assert (outcome, int(detail.split()[0])) == ("unverifiable", int(before[1].split()[0]) - 2)  # and the instance


async def test_an_unchanged_entry_shows_a_difference_though_the_chain_has_moved_on(chain, indexer):
    await play(indexer, ledgers=0)
    chain.close(5)
    await tamper(indexer.database, "update {members} set contribution = 7")
    assert (await check(indexer))[0] == "differs"


async def test_a_log_that_began_late_is_unverifiable(chain, indexer):
    contract = DaoActivity(chain, DAO).dao
    close(contract)
    membership.stake(contract, ANA, 500)
    close(contract)
    indexer.projections = [dao]
    indexer.configure(start_ledger=chain.latest)
    await indexer.watch({DAO: ["dao"]})
    await indexer.catch_up()
    outcome, detail = await check(indexer)
    assert (outcome, "lacks part of the contract's history" in detail) == ("unverifiable", True)


async def test_the_command_passes_and_then_names_a_tampered_row(database, database_url, node, indexer):
    await play(indexer, ledgers=5)
    with Commands(DATABASE_URL=database_url, SOROBAN_RPC_URL=node.url) as ledgerfold:
        honest = ledgerfold.run("verify")
        await tamper(database, "update {members} set contribution = 7")
        tampered = ledgerfold.run("verify")
        assert (honest.code, honest.stdout.count(": passed.")) == (0, 3)
        assert (tampered.code, tampered.stdout.count("contribution is 7")) == (1, 2)
