import base64

import httpx
import psycopg
from psycopg.sql import SQL, Identifier

from ledgerfold.indexer.archive.records import unpack_body
from ledgerfold.indexer.simulator import Fault, faults


def dump(connection):
    """Every row of every table as text, and every body unpacked."""
    tables = connection.execute("select schemaname, tablename from pg_tables where schemaname ^@ 'ledgerfold'")
    rows = [connection.execute(SQL("select * from {}").format(Identifier(*each))).fetchall() for each in tables]
    bodies = connection.execute("select body from ledgerfold.responses where body is not null")
    return f"{rows} {[unpack_body(body) for (body,) in bodies]}"


def test_a_run_with_keys_leaves_none_in_the_database_or_the_log(ledgerfold, database_url, node, history, monkeypatch):
    monkeypatch.setattr(faults, "_HTML", "<p>{0}: /SECRET2?key=SECRET3 for me:SECRET1 with SECRET4</p>")
    for fault in (Fault.DISCONNECT, Fault.CUT, Fault.HTML, Fault.RATE_LIMIT, Fault.CRASH):
        node.fail(fault)
    running = ledgerfold.start(
        *("run", "--watch", f"{history.contract}=token"),
        SOROBAN_RPC_URL=node.url.replace("//", "//me:SECRET1@") + "/SECRET2?key=SECRET3",
        STELLAR_RPC_HEADERS="X-Key:SECRET4",
        POLL_MAX_BACKOFF_MS=20,
        LOG_LEVEL="debug",
    )
    running.until(lambda: running.logged("append") and ledgerfold.get("/health/dependencies"))
    counted = 'external_source_responses_archived_total{outcome="transport_error",source="stellar-rpc"} 2.0'
    running.until(lambda: counted in httpx.get(f"{ledgerfold.url}/metrics", trust_env=False).text)
    assert running.stop() == 0
    assert (node.requests[0].path, node.requests[0].headers["X-Key"]) == ("/SECRET2?key=SECRET3", "SECRET4")

    with psycopg.connect(database_url, autocommit=True) as connection:
        everything = dump(connection) + running.stderr
        assert "Down for maintenance: /[redacted]?key=[redacted]" in everything
        assert "SECRET" not in everything
        assert base64.b64encode(b"me:SECRET1").decode() not in everything
        expired = connection.execute("update ledgerfold.responses set expires_at = now()").rowcount
    assert ledgerfold.run("archive", "prune").stdout == f"Expired replies deleted: {expired}.\n"
