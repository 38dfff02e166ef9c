"""The commands that end by themselves, and start-up's refusals."""

import json

import psycopg
import pytest

from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel.dao import dao
from ledgerfold.schema.migrate import migrations
from tests.cli.test_settings import SEED

HEAVY = {"aiohttp", "granian", "litestar", "psycopg", "rich", "stellar_sdk", "structlog"}


def imported(process):
    """The packages that a command run with PYTHONPROFILEIMPORTTIME loaded."""
    lines = [line for line in process.stderr.splitlines() if line.startswith("import time:")]
    modules = {line.rpartition("|")[2].strip() for line in lines}
    return {module.partition(".")[0] for module in modules if "." in module}  # a bare name may be a failed attempt


def status(ledgerfold):
    return json.loads(ledgerfold.run("status", "--json").stdout)


def test_help_lists_the_commands_and_loads_nothing_heavy(unconfigured):
    done = unconfigured.run("--help", PYTHONPROFILEIMPORTTIME=1)
    listed = [line.split()[0] for line in done.stdout.partition("Commands:\n")[2].partition("\n\n")[0].splitlines()]
    assert listed == [
        "api",
        "archive",
        "backfill",
        "demo",
        "embedded",
        "export",
        "gap",
        "import-ourdao",
        "init",
        "migrate",
        "reindex",
        "reorg",
        "replay-failed",
        "risk",
        "run",
        "status",
        "verify",
        "worker",
    ]
    assert imported(done) & {*HEAVY, "click"} == {"click"}


def test_worker_loads_only_what_it_needs(ledgerfold):
    worker = ledgerfold.start("worker", "--watch", "all=token", PYTHONPROFILEIMPORTTIME=1)
    worker.until(lambda: '"action":"append"' in worker.stderr)
    assert worker.stop() == 0
    assert imported(worker) & HEAVY == {"aiohttp", "psycopg", "structlog"}


@pytest.mark.parametrize(
    ("arguments", "variables", "said"),
    [
        (["run", "--watch", "all"], {"PORT": "http"}, "PORT cannot be 'http'. Expected a whole number from 0 to 65535"),
        (["worker", "--watch", "CABC=token"], {}, "--watch cannot be 'CABC'. Expected all, or a contract id"),
        (["reindex", SEED], {}, "unknown projection '[a secret key, not shown]'"),
    ],
)
def test_mistake_stops_start_up_before_a_database_is_made(unconfigured, arguments, variables, said):
    done = unconfigured.run(*arguments, **variables)
    [line] = done.log
    assert (done.code, line["action"], "exception" in line) == (1, "fatal", False)
    assert said in line["event"]
    assert not (unconfigured.folder / "data").exists()


def test_stray_secret_key_is_not_echoed_in_a_usage_error(unconfigured):
    done = unconfigured.run("run", SEED)
    assert done.code == 2
    assert "unexpected extra argument ([a secret key, not shown])" in done.stderr


def test_embedded_database_is_kept_between_commands_and_stopped_after_each(unconfigured):
    first, second = unconfigured.run("migrate"), unconfigured.run("migrate")
    assert first.stdout == "".join(f"Applied {name}.\n" for name in migrations()) + second.stdout
    assert second.stdout == "The schema is up to date.\n"
    assert [each.name for each in (unconfigured.folder / "data").glob("cluster/postmaster.*")] == ["postmaster.opts"]


def test_status_says_why_the_database_is_unreachable(unconfigured):
    url = f"postgresql://ana:hunter2@127.0.0.1:{unconfigured.refused_port}/ledger"
    table, data = (unconfigured.run("status", *option, DATABASE_URL=url) for option in ([], ["--json"]))
    assert (table.code, data.code) == (1, 1)
    assert "Connection refused" in table.stderr
    assert "Connection refused" in json.loads(data.stdout)["error"]
    assert "hunter2" not in table.stdout + table.stderr + data.stdout + data.stderr


def test_status_does_not_change_the_schema(ledgerfold, database_url):
    done = ledgerfold.run("status")
    assert done.code == 1
    assert "`ledgerfold migrate`" in done.stderr
    with psycopg.connect(database_url) as connection:
        assert connection.execute("select to_regnamespace('ledgerfold')").fetchall() == [(None,)]


def test_reindex_rebuilds_from_the_log_with_no_rpc_call(ledgerfold, history, node):
    assert "No contract is watched with the projection 'token'" in ledgerfold.run("reindex", "token").stderr
    worker = ledgerfold.start("worker", "--watch", f"{history.contract}=token")
    worker.until(lambda: worker.logged("append"))
    worker.stop()
    calls = node.calls.total()

    done = ledgerfold.run("reindex")
    assert (done.code, node.calls.total()) == (0, calls)
    assert done.stdout.startswith("Rebuilt token from 300 events in ")
    assert [(line["done"], line["total"]) for line in done.logged("rebuild")] == [(11, 11)]


def test_status_names_the_command_that_passes_a_gap(ledgerfold, history):
    worker = ledgerfold.start(
        "worker", "--watch", f"{history.contract}=token", START_LEDGER=990, POLL_MAX_BACKOFF_MS=20
    )
    worker.until(lambda: worker.logged("gap"))
    assert f"ledgerfold gap accept {history.contract}" in ledgerfold.run("status").stdout

    assert ledgerfold.run("gap", "accept", xdr.contract(9)).stdout.startswith("There is no gap to accept for C")
    accepted = ledgerfold.run("gap", "accept", history.contract)
    assert accepted.stdout == f"Accepted the gap of {history.contract} at ledgers 990-999.\n"
    worker.until(lambda: status(ledgerfold)["foldedLedger"] == history.last_ledger)
    after = ledgerfold.run("status").stdout
    assert "990-999" in after
    assert "gap accept" not in after


def test_status_names_the_command_that_clears_a_halt(ledgerfold, database, database_url):
    with psycopg.connect(database_url) as connection:
        connection.execute("insert into ledgerfold.halts (ledger, detail) values (1005, 'It has [another] hash.')")
    halted = ledgerfold.run("status", LC_ALL="C", PYTHONUTF8=0, PYTHONCOERCECLOCALE=0).stdout
    assert "It has [another] hash." in halted
    assert "ledgerfold reorg clear" in halted
    assert ledgerfold.run("reorg", "clear").stdout.startswith("Cleared the halt.")
    assert ledgerfold.run("reorg", "clear").stdout == "There is no halt.\n"


def test_variables_with_no_effect_are_named_once_and_stop_nothing(ledgerfold):
    (ledgerfold.folder / ".env").write_text(
        "REDIS_URL=redis://:hunter2@cache\nSTATS_CACHE_MS=soon\nDRAIN_MAX_MS=\nNODE_ENV=production\n"
    )
    running = ledgerfold.start("run", "--watch", "all", NONCE_STORE="redis", DB_POOL_MAX=2)
    running.until(lambda: running.logged("append") and running.logged("listening"))
    assert [line["names"] for line in running.logged("ignored_settings")] == [
        ["NONCE_STORE", "REDIS_URL", "STATS_CACHE_MS"]
    ]
    assert "hunter2" not in running.stderr


def test_worker_records_the_fold_settings_of_the_project_file(ledgerfold, history, database_url):
    (ledgerfold.folder / "ledgerfold.toml").write_text(f"[settings.{history.contract}]\nmax_loan_duration = 60\n")
    worker = ledgerfold.start("worker", CONTRACT_ID=history.contract)
    worker.until(lambda: worker.logged("append"))
    with psycopg.connect(database_url) as connection:
        recorded = connection.execute("select projections, settings from ledgerfold.watches").fetchall()
    assert recorded == [(["dao"], {"max_loan_duration": "60"})]


async def test_replay_reports_each_failure_and_fails_while_any_does(ledgerfold, indexer, chain, database):
    contract = xdr.contract(7)
    chain.emit(contract, [xdr.symbol("transfer")], xdr.void())
    mended = chain.emit(contract, [xdr.symbol("mint"), xdr.address(contract)], xdr.i128(1))
    chain.close()
    await indexer.watch({contract: ["token"]})
    await indexer.catch_up()
    [broken] = await indexer.quarantine()
    # As an earlier version of the projection would have left it.
    [(row,)] = await database.rows(
        """insert into ledgerfold.failures (projection, contract, event_id, tx_hash, ledger)
           values ('token', %s, %s, %s, 1000) returning id""",
        [contract, mended, chain.events[-1]["txHash"]],
    )

    by_row, by_event, every = (
        ledgerfold.run("replay-failed", *option) for option in (["--id", str(row)], ["--id", broken], [])
    )
    assert (by_row.code, by_row.stdout) == (0, f"token #{row}, event {mended}: replayed\n")
    assert (by_event.code, every.code, every.stdout) == (1, 1, by_event.stdout)
    assert f"event {broken}: still fails with 'DecodeError: " in every.stdout


def test_replay_of_an_unknown_id_is_an_error(ledgerfold):
    unknown, malformed, nothing = (ledgerfold.run("replay-failed", *each) for each in (["--id=9"], ["--id=x"], []))
    assert (unknown.code, malformed.code, nothing.code, nothing.stdout) == (1, 1, 0, "There is nothing to replay.\n")
    assert "No failure has the id 9" in unknown.stderr
    assert "--id cannot be 'x'" in malformed.stderr


async def test_status_shows_a_failed_self_check(ledgerfold, indexer, chain):
    contract = xdr.contract(7)
    chain.emit(contract, [xdr.symbol("joined")], xdr.vec(xdr.account_address(1), xdr.i128(100)))
    event_id = chain.emit(contract, [xdr.symbol("interest")], xdr.vec(xdr.i128(30), xdr.i128(3)))
    chain.close()
    indexer.projections = [dao]
    await indexer.watch({contract: ["dao"]})
    await indexer.catch_up()
    assert f"At {event_id} it had 1, and the contract published 3." in ledgerfold.run("status").stdout
