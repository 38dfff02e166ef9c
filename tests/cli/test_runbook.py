"""Runs each command of the runbook, as it is written there, in the trouble that it is for."""

import re
import shlex
from pathlib import Path

import psycopg
import pytest

from ledgerfold.indexer.simulator import Chain, Node, xdr
from tests.api.serving import ANA, BO, TOKEN, transfer

RUNBOOK = (Path(__file__).parents[2] / "docs/runbook.md").read_text()


def block(section, language="sh"):
    return re.search(rf"## {section}\n.*?```{language}\n(.*?)```", RUNBOOK, re.DOTALL)[1]


def command(section):
    program, *arguments = shlex.split(block(section))
    assert program == "ledgerfold"
    return arguments


@pytest.fixture
def chain():
    return Chain()


@pytest.fixture
def running(chain, ledgerfold):
    pay(chain, 5)
    running = ledgerfold.start("run", "--watch", f"{TOKEN}=token", RATE_LIMIT_MAX=10**6)
    running.until(lambda: received(ledgerfold) == 5)
    return running


def pay(chain, amount):
    event = transfer(chain, ANA, BO, amount)
    chain.close()
    return event


def received(ledgerfold):
    found = ledgerfold.get(f"/api/v1/models/token/accounts/{BO}")
    return found and int(found["item"]["received"])


def status(ledgerfold):
    return ledgerfold.get("/api/v1/status")


def test_a_halt_keeps_reads_going_and_is_recovered_from_only_when_confirmed(chain, ledgerfold, running):
    orphan = pay(chain, 20)
    running.until(lambda: received(ledgerfold) == 25)
    with chain.lock:
        chain.fork(after=chain.latest - 1)
        assert pay(chain, 300) == orphan
        pay(chain, 4000)
    running.until(lambda: status(ledgerfold)["reorg"])
    assert (ledgerfold.get("/ready"), received(ledgerfold)) == (None, 25)

    unconfirmed = ledgerfold.run(*command("A halt"))
    assert "Events to be orphaned: 1, of ledgers 1002-1002." in unconfirmed.stdout
    assert (unconfirmed.code, "Traceback" in unconfirmed.stderr) == (1, False)
    assert status(ledgerfold)["reorg"]

    assert ledgerfold.run(*command("A halt"), "--yes").code == 0
    running.until(lambda: received(ledgerfold) == 4305 and ledgerfold.get("/ready"))
    for filters in ({}, {"address": BO}, {"contract": TOKEN, "symbol": "transfer"}):
        orphans = ledgerfold.get("/api/v1/events", orphaned="true", **filters)["items"]
        assert [(item["id"], item["data"]) for item in orphans] == [(orphan, "20")]
    assert [item["data"] for item in ledgerfold.get("/api/v1/events")["items"]] == ["5", "300", "4000"]


def test_a_gap_is_passed_once_accepted_and_stays_visible(chain, node, ledgerfold, running):
    with chain.lock:
        node.nodes = [Node(retention=30)]
        pay(chain, 20)
        chain.close(60)
        pay(chain, 300)
    running.until(lambda: status(ledgerfold)["contracts"][0]["gaps"])
    assert ledgerfold.run(*command("A gap")).code == 0
    running.until(lambda: received(ledgerfold) == 305)
    gaps = ledgerfold.get("/api/v1/models/token/accounts")["coverage"]["gaps"]
    assert [(gap["fromLedger"], gap["toLedger"], gap["accepted"]) for gap in gaps] == [(1002, chain.latest - 30, True)]


def test_a_quarantined_event_is_listed_and_replayed(chain, database_url, ledgerfold, running):
    bad = chain.emit(TOKEN, [xdr.symbol("mint"), xdr.address(BO)], xdr.void())
    pay(chain, 1)
    running.until(lambda: received(ledgerfold) == 6)
    with psycopg.connect(database_url) as connection:
        listed = connection.execute(block("A quarantined event", "sql")).fetchall()
    assert [(projection, event) for projection, event, _ in listed] == [("token", bad)]
    replayed = ledgerfold.run(*command("A quarantined event"))
    assert (replayed.code, bad in replayed.stdout, received(ledgerfold)) == (1, True, 6)


def test_no_request_fails_or_sees_less_while_a_rebuild_runs(chain, ledgerfold, running):
    rebuilding = ledgerfold.start(*command("A rebuild"))
    seen = [5]
    while rebuilding.code is None:
        pay(chain, 1)
        seen.append(received(ledgerfold))
    assert (rebuilding.code, seen) == (0, sorted(seen))
    running.until(lambda: received(ledgerfold) == 5 + len(seen) - 1)
