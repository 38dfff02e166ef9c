"""Importing an ourdao-backend database, which each test builds from a simulated chain."""

import base64
import json

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from ledgerfold.indexer import imported
from ledgerfold.indexer.continuity import clear_halts
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.position import end_of, position_at
from ledgerfold.indexer.stellar.values import to_javascript
from ledgerfold.readmodel.dao import dao, tables
from ledgerfold.readmodel.dao.importing import causes, source
from ledgerfold.schema.counters import read_counters
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts import fixtures
from tests.api.serving import serving
from tests.dao.folding import CONTRACT, Folded, Stored
from tests.dao.old_backend import ANA, BO, NOON, SINCE, TOKEN, Old, join, lend
from tests.dao.scenarios import SCENARIOS, chain_of
from tests.dao.writing import emit
from tests.docs.pages import block
from tests.indexing import needs_shared
from tests.processes import Commands

old_url = fixtures.database_url  # a second empty database


@pytest.fixture
def earliest(old_url):
    with psycopg.connect(old_url, autocommit=True) as connection:
        yield Old(old_url, connection)


@pytest.fixture
def old(earliest):
    earliest.sql(SINCE)
    return earliest


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(source, "BATCH", 4)


@pytest.fixture
def indexer(indexer):
    indexer.projections = [dao]
    return indexer


async def assert_folded_as_the_chain_would_be(indexer, chain):
    ours, wanted = await Stored.read(indexer), await Folded().catch_up(chain)
    assert await indexer.logged_ids() == [event["id"] for event in chain.events]
    for row_type in dao.row_types:
        assert ours.rows(row_type) == wanted.rows(row_type)


async def stretches(indexer):
    watch = (await indexer.coverage()).watches[CONTRACT]
    return [(each.kind, each.span.first_ledger, each.span.last_ledger) for each in watch.stretches]


async def test_worker_carries_on_from_the_resume_point(old, chain, database, indexer):
    lend(chain)
    old.index(chain)
    assert "13 events imported and 0 already here" in await old.move_into(database)
    join(chain, 3)
    await indexer.catch_up()
    await assert_folded_as_the_chain_would_be(indexer, chain)
    assert await stretches(indexer) == [("imported", 1001, 1005), ("scanned", 1006, 1006)]


@pytest.mark.parametrize("token", [end_of(1001), "12345-1"])
async def test_resume_point_that_trails_the_log_or_is_no_position_gives_way(old, chain, database, indexer, token):
    lend(chain)
    old.index(chain, token)
    old.sql("delete from events where symbol = 'tre_vote'")  # so that it ends inside a transaction
    await old.move_into(database)
    await indexer.catch_up()
    await assert_folded_as_the_chain_would_be(indexer, chain)


async def test_earliest_layout_is_imported_with_its_read_flags(earliest, chain, database, indexer):
    lend(chain)
    earliest.log(chain.events)
    earliest.insert("indexer_cursor", paging_token=end_of(1004))
    ana, bo = chain.events[1:3]
    earliest.insert("notifications", address=ANA, ledger=ana["ledger"], tx_hash=ana["txHash"], read=True)
    earliest.insert("notifications", address=BO, ledger=bo["ledger"], tx_hash=bo["txHash"], read=False)
    earliest.insert("notifications", address=BO, ledger=7, read=True)
    assert "Read flags: 1, and 1 left behind" in await earliest.move_into(database)
    assert await database.rows("table ledgerfold.read_flags") == [(ANA, ana["id"], ana["txHash"])]
    assert await stretches(indexer) == [("imported", 1001, 1004)]


async def test_later_import_adds_only_what_neither_has_and_the_chain_s_bytes_win(old, chain, database, indexer):
    join(chain, 1)
    old.index(chain)
    await old.move_into(database)
    join(chain, 2)
    await indexer.catch_up()
    join(chain, 3)
    old.index(chain)
    assert "1 events imported and 2 already here" in await old.move_into(database)
    assert "0 events imported and 3 already here" in await old.move_into(database)
    join(chain, 4)
    await indexer.catch_up()
    await assert_folded_as_the_chain_would_be(indexer, chain)
    assert [event.type for event in await indexer.logged()] == ["imported", "contract", "imported", "contract"]
    assert (await read_counters(database))["events_appended"] == {"import": 2, "poll": 2}
    assert (await indexer.coverage()).rewrites == 0


async def test_older_events_beside_a_running_worker_are_a_rewrite(old, chain, database, indexer):
    join(chain, 1, 2, 3)
    old.index(chain)
    indexer.configure(start_ledger=1003)
    await indexer.watch({CONTRACT: ["dao"]})
    indexer.start()
    await indexer.catch_up()
    await old.move_into(database)
    join(chain, 4)
    await indexer.catch_up()
    await assert_folded_as_the_chain_would_be(indexer, chain)
    assert (await indexer.coverage()).rewrites == 1


async def test_ledgers_that_neither_saw_are_a_gap_that_a_later_import_fills(old, chain, database, indexer):
    join(chain, 1)
    old.index(chain)
    join(chain, 2, 3, 4)
    indexer.configure(start_ledger=1004)
    await indexer.watch({CONTRACT: ["dao"]})
    await indexer.catch_up()
    assert "Neither indexer has seen ledgers 1002-1003" in await old.move_into(database)
    assert len(await indexer.rows(tables.Member)) == 2
    assert ("accepted_gap", 1002, 1003) in await stretches(indexer)
    old.index(chain)
    await old.move_into(database)
    await assert_folded_as_the_chain_would_be(indexer, chain)
    assert await stretches(indexer) == [("imported", 1001, 1003), ("scanned", 1004, 1004)]


async def test_import_frees_a_contract_that_is_stopped_at_a_gap(old, chain, database, indexer):
    join(chain, 1)
    await indexer.watch({CONTRACT: ["dao"]})
    await indexer.catch_up()
    join(chain, 2, 3, 4)
    chain.retention = 2

    async def is_stopped():
        return (await indexer.coverage()).watches[CONTRACT].gap

    await indexer.run_until(is_stopped)
    old.index(chain)
    await old.move_into(database)
    join(chain, 5)
    await indexer.catch_up()
    await assert_folded_as_the_chain_would_be(indexer, chain)


async def test_interrupted_import_goes_on_where_it_stopped(old, chain, database, indexer, monkeypatch):
    lend(chain)
    old.index(chain)
    append = imported.append

    async def append_and_lose_the_source(*arguments):
        old.sql(
            """select pg_terminate_backend(pid, 5000) from pg_stat_activity
               where datname = current_database() and pid <> pg_backend_pid()"""
        )
        return await append(*arguments)

    with monkeypatch.context() as patch, pytest.raises(LedgerfoldError, match="The source database cannot be read"):  # noqa: PT012
        patch.setattr(imported, "append", append_and_lose_the_source)
        await old.move_into(database)
    assert "9 events imported and 4 already here" in await old.move_into(database)
    await assert_folded_as_the_chain_would_be(indexer, chain)


async def test_imported_event_is_never_the_witness(old, chain, database, indexer):
    join(chain, 1)
    old.index(chain)
    old.sql("update events set tx_hash = null, id = %s", [position_at(1001, 9, 0, 9)])
    await old.move_into(database)
    assert await Log(database).newest() is None
    join(chain, 2)
    await indexer.catch_up()
    assert [event.tx_hash for event in await indexer.logged()] == ["0" * 64, chain.events[1]["txHash"]]


async def test_imported_events_are_served_without_xdr_and_keep_their_original(old, chain, database, database_url):
    join(chain, 1, 2)
    old.index(chain)
    old.sql("update events set data = '[null]', decode_error = 'bad' where ledger = 1002")
    assert "1 quarantined" in await old.move_into(database)
    async with serving(database_url, [dao]) as api:
        items = await api.everything("/api/v1/events")
        assert await api.event_ids(address=ANA) == [items[0]["id"]]
    assert [(each["imported"], each["topicsXdr"], each["valueXdr"], each["data"]) for each in items] == [
        (True, None, None, [ANA, "100"]),
        (True, None, None, None),
    ]
    assert [bool(each["decodeError"]) for each in items] == [False, True]
    kept = await database.rows("select original->>'decode_error' from ledgerfold.imported_events order by position")
    assert kept == [(None,), ("bad",)]
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        await database.rows("delete from ledgerfold.imported_events")


async def test_imported_events_are_on_the_dao_routes_as_they_were_and_marked(old, chain, database, database_url):
    join(chain, 1, 2)
    old.index(chain)
    old.sql("update events set tx_hash = null where ledger = 1002")
    await old.move_into(database)
    columns = ("id", "ledger", "contract_id", "symbol", "topics", "data", "tx_hash")
    async with serving(database_url, [dao]) as api:
        events = (await api.json("/api/events", order="asc"))["events"]
        activity = await api.json(f"/frontend/api/members/{ANA}/activity")
    theirs = old.sql(f"select {', '.join(columns)} from events order by id").fetchall()
    assert [tuple(event[name] for name in columns) for event in events] == theirs
    assert [event["imported"] for event in events + activity] == [True] * 3


async def test_earlier_deployment_is_kept_apart_and_not_polled(old, chain, database, indexer):
    join(chain, 1, contract=TOKEN)
    join(chain, 2)
    old.index(chain)
    await old.move_into(database)
    watches = (await indexer.coverage()).watches
    assert {contract: watch.polled for contract, watch in watches.items()} == {CONTRACT: True, TOKEN: False}
    assert [[row.address for row in await indexer.rows(tables.Member, each)] for each in watches] == [[BO], [ANA]]


async def test_what_people_decided_comes_over_once(old, chain, database):
    join(chain, 1)
    ignored, still_open = (emit(chain, "joined", True) for _ in range(2))
    chain.close()
    old.index(chain)
    folds = chain.events[0]
    old.insert("failed_events", event_id=folds["id"])
    old.insert("failed_events", event_id=ignored, resolved_at=NOON, resolution="ignored", resolution_note="spam")
    old.insert("failed_events", event_id=still_open)
    old.insert("notifications", address=ANA, ledger=1001, event_id=folds["id"], read=True)
    for _ in range(2):
        old.insert("admin_audit_log", admin_address=ANA, action="x", ip_address="::1", payload={}, created_at=NOON)
    await old.move_into(database)
    await old.move_into(database)
    assert await database.rows("select event_id, resolution, note from ledgerfold.failures order by id") == [
        (folds["id"], "replayed", None),
        (ignored, "ignored", "spam"),
        (still_open, None, None),
    ]
    assert await database.rows("table ledgerfold.read_flags") == [(ANA, folds["id"], folds["txHash"])]
    audit = await database.rows("select id, admin_address, ip_address, created_at, contract from ledgerfold.audit_log")
    assert audit == [(number, ANA, "::1", NOON, CONTRACT) for number in (1, 2)]


async def test_read_flag_finds_its_event_under_the_node_s_numbering(old, chain, database, indexer):
    join(chain, 1)
    await indexer.watch({CONTRACT: ["dao"]})
    await indexer.catch_up()
    old.index(chain)
    [event], renumbered = chain.events, position_at(1001, 1, 0, 7)
    old.sql("update events set id = %s", [renumbered])
    old.insert("notifications", address=ANA, ledger=1001, tx_hash=event["txHash"], event_id=renumbered, read=True)
    await old.move_into(database)
    assert await indexer.logged_ids() == [event["id"]]
    assert await database.rows("table ledgerfold.read_flags") == [(ANA, event["id"], event["txHash"])]


async def test_open_halt_comes_over_and_stays_cleared_once_cleared(old, chain, database, indexer):
    join(chain, 1)
    old.index(chain)
    old.insert("reorg_halts", contract_id=CONTRACT, detail="settled", cleared_at=NOON)
    old.insert("reorg_halts", contract_id=CONTRACT, last_ledger=1001, detail="hash changed")
    assert 'Indexing is halted, as it was in ourdao-backend: "hash changed"' in await old.move_into(database)
    assert (await indexer.coverage()).halt.ledger == 1001
    assert await clear_halts(database) == 1
    assert "halted" not in await old.move_into(database)
    assert (await indexer.coverage()).halt is None


async def test_report_gives_each_difference_its_cause_or_says_that_it_has_none(old, chain, database):
    lend(chain)
    old.index(chain)
    member = {"address": ANA, "stake": 0, "has_active_loan": True, "name": "\x1b[2J"}
    old.derived("members", member, {"address": TOKEN})
    old.derived("loan_proposals", {"id": 0, "amount": 10**30, "votes_for": 1, "votes_against": 0})
    old.derived("treasury_proposals", {"id": 0, "votes_for": 2, "votes_against": 0, "voter_count": 2})
    old.derived("loans", {"id": 0, "status": "active", "amount": 10**30 + 1})
    old.derived("dao_totals", {"id": 1, "interest_collected": 10, "principal_repaid": 0})
    report = (await old.move_into(database)).partition("ours:\n")[2].splitlines()
    unknown = "The cause is unknown."
    assert set(report) == {
        f'  members "{ANA}" has_active_loan: true -> false. {causes.SUM_PAID}',
        f'  members "{ANA}" name: "\\u001b[2J" -> "ana\\x9b". {unknown}',
        f'  members "{BO}" row: "absent" -> "present". {unknown}',
        f'  members "{TOKEN}" row: "present" -> "absent". {unknown}',
        f'  loan_proposals "0" votes_for: 1 -> 3. {causes.UNWEIGHTED}',
        f'  treasury_proposals "0" voter_count: 2 -> 1. {causes.DOUBLED}',
        f'  treasury_proposals "0" votes_for: 2 -> 1. {causes.DOUBLED}',
        f'  loans "0" amount: {10**30 + 1} -> {10**30}. {unknown}',
        f'  loans "0" status: "active" -> "repaid". {causes.SUM_PAID}',
        f'  dao_totals "1" principal_repaid: 0 -> {10**30}. {causes.SUM_PAID}',
        "10 in all, 4 of unknown cause.",
    }


async def test_report_knows_the_later_generations_and_what_came_after_the_source(old, chain, database, indexer):
    first, second, third = map(xdr.u32, range(3))
    emit(chain, "init", xdr.vec(xdr.address(ANA)), xdr.u32(5100), 100, TOKEN)
    join(chain, 1)
    emit(chain, "name_reg", xdr.string("ana"), ANA)
    emit(chain, "name_rel", xdr.string("ana"), ANA)
    for number in first, second, third:
        emit(chain, "loan_req", number, ANA, 100, 110, TOKEN)
    emit(chain, "loan_vote", first, ANA, True)
    emit(chain, "loan_appr", first, ANA, 100, xdr.u64(2 * 10**9), TOKEN, same_operation=True)
    emit(chain, "interest", 12, 1, TOKEN)
    emit(chain, "loan_rpy", first, ANA, 100, TOKEN, same_operation=True)
    emit(chain, "loan_exp", second, ANA)
    emit(chain, "prop_canc", third, xdr.u64(1))
    chain.close()
    old.index(chain)
    join(chain, 2)
    await indexer.watch({CONTRACT: ["dao"]})
    await indexer.catch_up()
    old.derived("members", {"address": ANA, "name": "ana"})
    statuses = enumerate(["approved", "rejected", "pending"])
    old.derived("loan_proposals", *({"id": n, "status": each} for n, each in statuses))
    old.derived("loans", {"id": 0, "total_repayment": 110, "due_time": None})
    report = (await old.move_into(database)).partition("ours:\n")[2].splitlines()
    assert {line.partition(". ")[2] for line in report[:-1]} == {
        *(causes.RELEASED_NAME, causes.LATER, causes.EXPIRY, causes.UNSEEN_END, causes.REPRICED, causes.NO_DUE_TIME)
    }


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("update events set id = '1001-1'", "event '1001-1' does not have the id of an event in ledger 1001"),
        ("update events set ledger = 5", "does not have the id of an event in ledger 5"),
        ("update events set contract_id = 'CDAO'", "a row whose contract id is 'CDAO'"),
        ("drop table events", "no `events` table of ourdao-backend"),
        ("truncate events, indexer_cursor", "nothing to import"),
    ],
)
async def test_source_that_cannot_be_imported_is_refused_before_any_change(old, chain, database, change, said):
    join(chain, 1)
    old.index(chain)
    old.sql(change)
    with pytest.raises(LedgerfoldError, match=said):
        await old.move_into(database)
    assert await database.rows("table ledgerfold.watches") == []


async def test_source_is_read_in_a_transaction_that_cannot_write(old):
    async with source.open_source(old.url) as opened:
        with pytest.raises(LedgerfoldError, match="read-only transaction"):
            await opened._ask("delete from {} returning 1")


def test_running_on_the_old_database_itself_harms_none_of_its_tables(old, chain, node):
    lend(chain)
    old.index(chain)
    old.derived("members", {"address": ANA, "stake": 0}, {"address": BO, "stake": 200})
    old.insert("notifications", address=ANA, ledger=1001, read=True)
    everything = "select schema_to_xml_and_xmlschema('public', true, false, '')::text"
    before = old.sql(everything).fetchall()
    # As for a role named ledgerfold, whose search path starts with our schema.
    url = make_conninfo(old.url, options="-csearch_path=ledgerfold,public")
    with Commands(DATABASE_URL=url, SOROBAN_RPC_URL=node.url, CONTRACT_ID=CONTRACT) as ledgerfold:
        _, *written, _ = block("docs/moving-from-ourdao.md", "sh").split()
        done = ledgerfold.run(*written, url)
        assert (done.code, done.stdout.splitlines()[-1]) == (0, "None.")
        assert [line["total"] for line in done.logged("import")] == [5]
        join(chain, 3)
        worker = ledgerfold.start("worker")
        worker.until(lambda: worker.logged("append"))
        assert "imported 1001-1005" in ledgerfold.run("status").stdout
    assert old.sql(everything).fetchall() == before


def test_source_s_password_reaches_no_output(database_url):
    with Commands(DATABASE_URL=database_url) as ledgerfold:
        refusing = f"127.0.0.1:{ledgerfold.refused_port}"
        started = [
            ledgerfold.start("import-ourdao", *arguments)
            for arguments in (
                [f"postgres://ana:hunter2@{refusing}/dao"],
                [f"postgres://ana:x@hunter2@{refusing}/dao"],
                ["host=127.0.0.1", "password=hunter2"],
            )
        ]
        assert [each.wait() for each in started] == [1, 1, 2]
        assert "The source database cannot be read" in json.loads(started[0].stderr)["event"]
        assert not any("hunter2" in each.stdout + each.stderr for each in started)


@needs_shared
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario["name"])
async def test_worked_history_imports_to_the_same_rows_and_json(scenario, old, database, indexer, monkeypatch):
    monkeypatch.setattr(source, "BATCH", 1000)
    chain = chain_of({CONTRACT: scenario})
    old.index(chain)
    assert "; 0 quarantined" in await old.move_into(database)
    await assert_folded_as_the_chain_would_be(indexer, chain)
    rendered = [to_javascript(event.value) for event in await indexer.logged()]
    assert rendered == [to_javascript(base64.b64decode(event["value"])) for event in chain.events]
