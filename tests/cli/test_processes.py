"""The commands that run until they are stopped."""

import os
import pty
import re
import signal
import socket
import time
from contextlib import suppress

import httpx
import psycopg
import pytest

from tests.processes import is_alive, until


def serving(ledgerfold, history):
    running = ledgerfold.start("run", "--watch", f"{history.contract}=token")
    running.until(lambda: (ledgerfold.get("/api/v1/status") or {}).get("foldedLedger") == history.last_ledger)
    return running


def is_calm(process):
    """A request that comes before the API has reached the database leaves a warning."""
    return all(line["level"] == "info" or line.get("action") == "database_failed" for line in process.log)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_run_indexes_serves_and_stops_cleanly_with_a_stream_open(ledgerfold, history, how):
    running = serving(ledgerfold, history)
    children = running.children()
    assert len(ledgerfold.get("/api/v1/events", limit=1000)["items"]) == history.transfers
    with httpx.stream("GET", f"{ledgerfold.url}/api/v1/events/stream", trust_env=False) as stream:
        assert stream.status_code == 200
        assert running.stop(how) == 0
    assert [is_alive(child) for child in children] == [False, False]
    assert is_calm(running), running.stderr
    assert running.stdout == ""


def test_api_alone_serves_what_a_worker_alone_indexes(ledgerfold, history):
    api, worker = ledgerfold.start("api", PORT=0), ledgerfold.start("worker", "--watch", history.contract)
    [listening] = api.until(lambda: api.logged("listening"))
    ledgerfold.variables["PORT"] = listening["url"].rpartition(":")[2]
    api.until(lambda: len((ledgerfold.get("/api/v1/events", limit=1000) or {}).get("items", [])) == history.transfers)
    for process in api, worker:
        while process.code is None:  # as an impatient operator does, through to the interpreter's shutdown
            os.kill(process.pid, signal.SIGINT)
            os.kill(process.pid, signal.SIGTERM)
            time.sleep(0.001)
        assert (process.code, is_calm(process)) == (0, True)


def test_killed_parent_leaves_no_child(ledgerfold, history):
    running = serving(ledgerfold, history)
    worker, api = running.children()
    running.stop(signal.SIGKILL)
    until(lambda: not is_alive(worker) and not is_alive(api))


def test_killed_worker_ends_the_whole(ledgerfold, history):
    running = serving(ledgerfold, history)
    worker, api = running.children()
    worker.kill()
    assert (running.wait(), is_alive(api)) == (1, False)
    assert running.log[-1]["event"].startswith("The worker's process was ended by signal 9")


def test_wrong_network_ends_the_whole_with_the_workers_message(ledgerfold):
    done = ledgerfold.run("run", "--watch", "all", NETWORK_PASSPHRASE="Another ; 2020", LOG_LEVEL="silent")
    [line] = done.log
    assert done.code == 1
    assert "but NETWORK_PASSPHRASE is 'Another ; 2020'" in line["event"]


def test_taken_port_ends_the_whole_with_the_apis_message(ledgerfold):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = ledgerfold.run("run", "--watch", "all", PORT=taken.getsockname()[1])
    [line] = done.logged("fatal")
    assert (done.code, "exception" in line) == (1, False)
    assert "PORT" in line["event"]


def test_unreachable_database_is_retried_and_its_password_is_never_logged(unconfigured):
    url = f"postgresql://ana:hunter2@127.0.0.1:{unconfigured.refused_port}/ledger"
    running = unconfigured.start("run", "--watch", "all", DATABASE_URL=url, LOG_LEVEL="debug")
    running.until(lambda: len(running.logged("database_failed")) > 1 and unconfigured.get("/health"))
    assert running.stop() == 0
    assert "psycopg.pool" in {line.get("logger") for line in running.log}
    assert "hunter2" not in running.stderr


def test_keys_reach_the_rpc_and_nothing_else(ledgerfold, node):
    node.required_headers = {"X-Key": "another"}
    keys = {"SOROBAN_RPC_URL": f"{node.url}/v1/hunter2?k=hunter3", "STELLAR_RPC_HEADERS": "X-Key:hunter4"}
    worker = ledgerfold.start("worker", "--watch", "all", LOG_LEVEL="debug", **keys)
    worker.until(lambda: len(worker.logged("rpc_failed")) > 1)
    status = ledgerfold.run("status").stdout
    assert node.requests[-1].headers["X-Key"] == "hunter4"
    assert "HTTP 401" in status
    assert "hunter" not in worker.stderr + status


@pytest.mark.parametrize("moment", ["users.lock", "cluster.draft", "server.log"])
def test_signal_while_the_embedded_database_starts_is_a_clean_end(unconfigured, moment):
    data = unconfigured.folder / "data"
    running = unconfigured.start("run", "--watch", "all")
    running.until(lambda: (data / moment).exists() or (data / "server.log").exists())
    assert running.stop(signal.SIGINT) == 0
    assert not running.logged("fatal")
    assert not (data / "cluster" / "postmaster.pid").exists()


def test_signal_in_the_middle_of_reindex_leaves_the_live_tables(ledgerfold, history, database_url):
    worker = ledgerfold.start("worker", "--watch", f"{history.contract}=token")
    worker.until(lambda: worker.logged("rebuilt"))
    worker.stop()
    with psycopg.connect(database_url) as reader, psycopg.connect(database_url, autocommit=True) as observer:
        live = "select id from ledgerfold.builds where state = 'live'"
        before = reader.execute(f"{live} for update").fetchall()  # which holds up the swap
        reindex = ledgerfold.start("reindex")
        waiting = "select from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()"
        reindex.until(lambda: observer.execute(waiting).rowcount)
        assert reindex.stop() == 0
        assert observer.execute(live).fetchall() == before
    assert (reindex.stdout, reindex.log[-1]["action"]) == ("", "stopped")


def test_terminal_gets_bars_and_no_json(ledgerfold, history):
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def text():
        with suppress(BlockingIOError):
            shown.extend(os.read(screen, 65536))
        return re.sub(r"\x1b\[[\d;]*\w", "", shown.decode(errors="ignore"))

    try:
        worker = ledgerfold.start("worker", "--watch", "all=token", terminal=terminal)
        worker.until(lambda: re.search(r"log .* 100% 00:00 ledger 1010, 300 events, [\d,]+/s\s+token .* 100%", text()))
        assert "{" not in text()
    finally:
        os.close(screen)
        os.close(terminal)


def test_demo_lives_and_ignores_a_real_deployment(ledgerfold, database_url, node):
    (ledgerfold.folder / "ledgerfold.toml").write_text("watch = 'broken'")
    (ledgerfold.folder / ".env").write_text("CONTRACT_ID=broken\nSTART_LEDGER=999999\nPGSERVICE=absent\n")
    demo = ledgerfold.start("demo", PGSSLMODE="broken", PGPORT="broken", NETWORK_PASSPHRASE="Another")
    demo.until(lambda: "Ctrl-C" in demo.stdout)

    assert "simulated" in demo.stdout
    urls = re.findall(r"http://\S+", demo.stdout)
    assert {url.startswith(ledgerfold.url) for url in urls} == {True}
    with httpx.Client(trust_env=False) as client:
        for url in urls:
            with client.stream("GET", url) as response:
                assert response.status_code == 200, url
    demo.until(lambda: all(each["safetyScore"] for each in ledgerfold.get("/api/v1/protocols")["protocols"]))
    folded = demo.until(lambda: ledgerfold.get("/api/v1/status")["foldedLedger"])
    demo.until(lambda: ledgerfold.get("/api/v1/status")["foldedLedger"] > max(folded, 1721))
    assert len(ledgerfold.get("/api/v1/models/dao/daily_loan_stats")["items"]) > 14

    assert demo.stop(signal.SIGINT) == 0
    assert is_calm(demo), demo.stderr
    assert (node.calls.total(), (ledgerfold.folder / "data").exists()) == (0, False)
    with psycopg.connect(database_url) as connection:
        assert connection.execute("select to_regnamespace('ledgerfold')").fetchall() == [(None,)]
