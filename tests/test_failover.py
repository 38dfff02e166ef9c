"""Real processes, with real signals and a real pooler."""

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel.token.tables import Account
from ledgerfold.schema.embedded import embedded_postgres
from ledgerfold.schema.embedded.cluster import Cluster
from tests import indexing
from tests.api.serving import ANA, BO, TOKEN, Client, transfer
from tests.processes import Commands, free_port, until
from tests.readmodel.tally import CONTRACT, tally
from tests.readmodel.test_rebuilding import doubled

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


def commands(url, node):
    return Commands(DATABASE_URL=url, SOROBAN_RPC_URL=node.url, POLL_INTERVAL_MS=50, RATE_LIMIT_MAX=10**6)


def pay(chain, times):
    for _ in range(times):
        transfer(chain, ANA, BO, 1)
    chain.close()


def has_received(ledgerfold, amount):
    found = ledgerfold.get(f"/api/v1/models/token/accounts/{BO}")
    return found and found["item"]["received"] == str(amount)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_standby_takes_over_from_a_worker_that_stops_in_a_transaction(chain, node, database_url, blow):
    pay(chain, 5)
    with commands(database_url, node) as ledgerfold, psycopg.connect(database_url) as blocker:
        ledgerfold.start("api")
        first = ledgerfold.start("worker", "--watch", f"{TOKEN}=token")
        first.until(lambda: has_received(ledgerfold, 5))
        # Holding the checkpoint stops the first worker with its rows written and its locks taken.
        blocker.execute("select from ledgerfold.checkpoints for update")
        pay(chain, 2)
        until(lambda: blocker.execute("select count(*) from pg_locks where not granted").fetchone()[0])
        first.send(blow)
        standby = ledgerfold.start("worker")  # any sooner, and it would have taken the folding as its share
        blocker.rollback()
        pay(chain, 3)
        standby.until(lambda: has_received(ledgerfold, 10))
        first.send(signal.SIGCONT)
        pay(chain, 1)
        standby.until(lambda: has_received(ledgerfold, 11))
        assert len(ledgerfold.get("/api/v1/models/token/movements")["items"]) == 11


async def test_two_workers_share_contracts_and_projections_and_one_takes_all_when_the_other_stops(indexer, chain, node):
    async def loads():
        query = """select array_agg(split_part(job, ':', 1) order by job) from ledgerfold.leases
                   where job similar to '(poller|projection)%' group by holder order by 1"""
        return [jobs for (jobs,) in await indexer.database.rows(query)]

    async def holds(*sizes):
        return sorted(map(len, await loads())) == list(sizes)

    async def follows_the_chain():
        return await indexer.logged_ids() == [event["id"] for event in chain.events]

    async def pay_with_each():
        for contract in contracts:
            transfer(chain, contract=contract)
        chain.close()
        await indexer.catch_up()
        assert await follows_the_chain()
        assert await indexer.rows(Account, contracts[-1]) == sorted(
            [
                Account(ANA, sent=(paid := 5 * (len(chain.events) // 75)), net=-paid),
                Account(BO, received=paid, net=paid),
            ],
            key=lambda account: account.address,
        )

    contracts, second = [xdr.contract(n) for n in range(1, 76)], indexing.Indexer(indexer.database, chain, node.url)
    await indexer.watch(dict.fromkeys(contracts, ("token",)))
    for each in (indexer, second):
        each.configure(recover=True)
    indexer.start()
    await pay_with_each()
    assert await loads() == [["poller", "poller", "poller", "projection"]]
    second.start()
    try:
        await second.run_until(lambda: holds(2, 2))
        await pay_with_each()
        assert all("poller" in jobs for jobs in await loads())
        chain.fork(after=chain.latest - 1)
        chain.close()  # each poller's next page has an event, so both meet the fork at once
        transfer(chain, contract=contracts[0], amount=1)
        transfer(chain, contract=contracts[-2], amount=1)
        chain.close()
        await second.run_until(follows_the_chain)
    finally:
        await second.stop()
    await pay_with_each()
    assert await holds(4)


async def test_a_worker_with_changed_code_takes_no_projection_from_a_healthy_one(indexer, chain, node):
    async def renewals():
        return await indexer.database.rows("select holder, expires_at from ledgerfold.leases where job like 'proj%'")

    changed = indexing.Indexer(indexer.database, chain, node.url)
    indexer.projections, changed.projections = [tally()], [tally(handler=doubled)]
    await indexer.watch({CONTRACT: ["tally"]})
    chain.close()
    indexer.start()
    await indexer.catch_up()
    seen = set(await renewals())

    async def renewed_twice():
        seen.update(await renewals())
        return len(seen) > 2

    try:
        await changed.run_until(renewed_twice)
    finally:
        await changed.stop()
    assert len({holder for holder, _ in seen}) == 1


def test_everything_goes_on_after_postgres_restarts(chain, node):
    pay(chain, 5)
    with (
        tempfile.TemporaryDirectory() as folder,
        embedded_postgres(Path(folder)) as url,
        commands(url, node) as ledgerfold,
    ):
        running = ledgerfold.start("run", "--watch", f"{TOKEN}=token")
        running.until(lambda: has_received(ledgerfold, 5))
        cluster = Cluster(Path(folder))
        cluster.stop()
        pay(chain, 2)
        assert ledgerfold.get("/ready") is None
        cluster.start()
        running.until(lambda: has_received(ledgerfold, 7) and ledgerfold.get("/ready"))
        assert running.stop() == 0


@contextmanager
def pooler(url):
    """PgBouncer in transaction mode. It refuses to be root, and then runs as the owner of the server's socket."""
    with psycopg.connect(url) as connection:
        host, port, user, password, name = (
            getattr(connection.info, each) for each in ("host", "port", "user", "password", "dbname")
        )
    owner = (os.stat(host).st_uid if host.startswith("/") else "nobody") if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        settings, listen = Path(folder, "pgbouncer.ini"), free_port()
        settings.write_text(
            f"[databases]\n{name} = host={host} port={port} user={user} {f'password={password}' if password else ''}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {listen}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 6\n"
        )
        process = subprocess.Popen([PGBOUNCER, "--quiet", settings], user=owner)
        try:
            yield make_conninfo(host="127.0.0.1", port=listen, user=user, dbname=name)
        finally:
            process.kill()
            process.wait()


@pytest.mark.services
@pytest.mark.skipif(not PGBOUNCER, reason="pgbouncer is not installed")
async def test_behind_a_transaction_pooler_workers_rebuilds_and_streams_all_work(chain, node, database_url):
    pay(chain, 5)
    with pooler(database_url) as url, commands(url, node) as ledgerfold:
        running = ledgerfold.start("run", "--watch", f"{TOKEN}=token")
        ledgerfold.start("worker", "--watch", f"{TOKEN}=token")
        running.until(lambda: has_received(ledgerfold, 5))
        async with Client(base_url=ledgerfold.url, timeout=30, trust_env=False) as api, api.listen() as stream:
            pay(chain, 2)
            assert await stream.ids(2) == [event["id"] for event in chain.events[5:]]
        assert (await asyncio.to_thread(ledgerfold.run, "reindex")).code == 0
        for _ in range(2):  # the second would meet any temporary table that the first had left on a server
            verified = await asyncio.to_thread(ledgerfold.run, "verify", "--only", "models")
            assert verified.code == 0, verified.stderr
        pay(chain, 3)
        running.until(lambda: has_received(ledgerfold, 10))
