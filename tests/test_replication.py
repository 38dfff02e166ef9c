"""Real workers and API copies, on a primary and its streaming replica."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from functools import partial
from uuid import uuid4

import httpx
import psycopg
import pytest

from ledgerfold.indexer.simulator import Fault, xdr
from ledgerfold.schema import processes
from ledgerfold.schema.database import Database
from ledgerfold.schema.migrate import migrate
from ledgerfold.schema.tasks import background
from tests import indexing
from tests.api.serving import ANA, BO, CY, OTHER, TOKEN, Client, serving, transfer
from tests.api.test_changes import changes
from tests.dao import signing
from tests.dao.test_notifications import flags
from tests.indexer.test_webhooks import SECRET
from tests.processes import free_port
from tests.replication import any_of, servers
from tests.risk.observing import serving_webhook
from tests.test_failover import commands, has_received, pay

LATE = xdr.contract(3)
ACCOUNTS = "/api/v1/models/token/accounts"


@pytest.fixture
def pair():
    with servers() as start:
        primary = start()
        yield primary, start(replica_of=primary)


async def test_a_read_on_any_copy_shows_a_frame_or_a_write_whether_or_not_the_replica_keeps_up(chain, node, pair):
    primary, replica = pair
    member = signing.ANA
    # An idle connection shows its last query.
    served = """select count(*) from pg_stat_activity
                where application_name like 'ledgerfold api%' and query like '%ledgerfold_dao_%'"""
    signing.join(chain, member.address)
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(Database(primary.conninfo))
        await database.run(migrate)
        indexer = indexing.Indexer(database, chain, node.url)
        stack.push_async_callback(indexer.stop)
        await signing.index_daos(indexer)
        indexer.start()
        one, other = [
            await stack.enter_async_context(signing.api_copy(primary.conninfo, replica=replica.conninfo)) for _ in "ab"
        ]

        async def replica_serves():
            await flags(other, uncached=uuid4().hex)
            return replica.sql(served)

        await indexing.until(replica_serves)
        stream = await stack.enter_async_context(changes(one, channels="members"))
        for number in range(2, 6):
            if number == 4:
                replica.catch_up_with(primary)
                replica.pause()
            signing.join(chain, member.address)
            chain.close()
            await stream.notices(1)
            assert (await flags(other))[0] == (number, False)
            assert len(await other.event_ids()) == number
            await member.send(one, "PATCH", f"/api/notifications/{number}/read")
            assert (await flags(other))[0] == (number, True)
        assert replica.sql("select count(*) from ledgerfold.log") == 3
        assert await other.metric("replica_reads_total", answered_by="replica") >= 1
        assert await other.metric("replica_reads_total", answered_by="primary") >= 6


def test_a_worker_waits_for_a_standby_to_be_promoted(chain, node, pair):
    primary, replica = pair
    pay(chain, 2)
    with commands(replica.conninfo, node) as ledgerfold:
        running = ledgerfold.start("run", "--watch", f"{TOKEN}=token")
        running.until(lambda: sum("read-only" in line["reason"] for line in running.logged("database_failed")) > 3)
        primary.stop()
        replica.promote()
        running.until(lambda: has_received(ledgerfold, 2))
        assert not running.logged("halted")


async def test_promoting_a_replica_that_missed_the_last_commits_doubles_skips_and_keeps_nothing(chain, node, pair):
    primary, replica = pair
    paid = Counter()

    def pay_with(*contracts):
        for contract in contracts:
            for recipient in (BO, CY):
                transfer(chain, ANA, recipient, amount := paid.total() + 1, contract)
                paid[contract, recipient] += amount
        signing.join(chain, xdr.account(len(chain.events)))
        chain.close()

    async def shows_all(api):
        with suppress(httpx.TransportError, KeyError):
            pages = {c: (await api.get(ACCOUNTS, params={"contract": c})).json()["items"] for c, _ in paid}
            members = (await api.get("/api/members")).json()
            return len(members) == len(ids(signing.DAO)) and paid == {
                (contract, row["address"]): int(row["received"])
                for contract, rows in pages.items()
                for row in rows
                if row["address"] != ANA
            }

    def ids(contract=None):
        return [event["id"] for event in chain.events if contract in (None, event["contractId"])]

    pay_with(TOKEN)
    async with AsyncExitStack() as stack:
        ledgerfold = stack.enter_context(commands(any_of(primary, replica, target_session_attrs="read-write"), node))
        ledgerfold.variables |= {"POLL_MAX_BACKOFF_MS": 100, "RATE_LIMIT_EVENTS_MAX": 10**6}
        ports = [free_port(), free_port()]
        running = [
            ledgerfold.start("worker", "--watch", "all=token", "--watch", f"{signing.DAO}=dao") for _ in range(2)
        ]
        running += [ledgerfold.start("api", PORT=port, DATABASE_READ_URL=replica.conninfo) for port in ports]
        one, other = [
            await stack.enter_async_context(Client(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False))
            for port in ports
        ]
        for api in (one, other):
            await indexing.until(lambda api=api: shows_all(api))
        replica.catch_up_with(primary)
        replica.stop_streaming()
        kept = ids()

        # All this is lost: events, the numbers of two new contracts, builds, and the revisions of it all.
        async with one.listen(last_event_id=kept[-1]) as stream:
            pay_with(TOKEN, OTHER, LATE)
            heard = await stream.ids(7)
            assert ledgerfold.run("reindex").code == 0
            await indexing.until(lambda: shows_all(other))
            assert await other.event_ids(contract=LATE) == ids(LATE)
            lost = await other.get("/api/members")
        assert replica.sql("select count(*) from ledgerfold.log") == len(kept)

        node.fail(Fault.UNAVAILABLE, times=10**6)  # so that the hole can be seen before the workers fill it
        primary.stop()
        replica.promote()

        async def asked_again():
            response = await other.get("/api/members", headers={"if-none-match": lost.headers["etag"]})
            return response.status_code != 503 and response

        now = await indexing.until(asked_again)
        assert (now.status_code, len(lost.json()), len(now.json())) == (200, 2, 1)
        assert await other.event_ids() == kept

        async with other.listen(last_event_id=stream.last_id) as stream:
            node.recover()
            pay_with(LATE, TOKEN)
            heard += await stream.ids(5)
        assert kept + heard == ids()
        for api in (one, other):
            await indexing.until(lambda api=api: shows_all(api))
            assert await api.event_ids() == ids()
            for contract in (TOKEN, OTHER, LATE):
                assert await api.event_ids(contract=contract) == ids(contract)
                movements = await api.everything("/api/v1/models/token/movements", contract=contract)
                assert [each["id"] for each in movements] == ids(contract)
        assert replica.sql("select count(*) from ledgerfold.events") == len(ids())
        for process in running:
            assert (process.code, process.logged("halted"), process.logged("quarantine")) == (None, [], [])
            assert len(process.until(partial(process.logged, "database_replaced"))) == 1


async def test_a_process_whose_every_connection_hangs_finds_the_new_primary(pair, monkeypatch):
    monkeypatch.setattr(processes, "TERM", timedelta(seconds=0.1))
    primary, replica = pair
    async with Database(any_of(primary, replica, target_session_attrs="read-write"), size=1, timeout=2) as database:
        await database.run(migrate)
        with primary.frozen():
            replica.promote()
            async with background(processes.keep_watch(database)):
                await indexing.until(database.replaced.is_set)


async def test_a_former_primary_that_comes_back_is_refused_and_not_followed(pair):
    former, promoted = pair
    former.stop()
    promoted.promote()
    async with Database(any_of(former, promoted, target_session_attrs="read-write"), size=1) as database:
        await database.run(migrate)
        former.start()
        with pytest.raises(psycopg.OperationalError, match="former primary"):
            await database.connect()
        assert await database.rows("select current_setting('data_directory')") == [(str(promoted.data),)]


async def test_a_worker_leaves_a_frozen_primary_and_its_webhook_and_observer_go_on(chain, node, pair):
    def sent():
        return [body["data"]["id"] for body in webhook.bodies]

    def observations(server):
        return server.sql("select count(*) from ledgerfold.observations")

    primary, replica = pair
    url = any_of(primary, replica, target_session_attrs="read-write")
    pay(chain, 2)
    async with serving_webhook() as webhook, AsyncExitStack() as stack:
        ledgerfold = stack.enter_context(commands(url, node))
        entry = f'[[webhooks]]\nname = "all"\nurl = "{webhook.url}"\nsecret_env = "SECRET"\nfrom_ledger = 1'
        (ledgerfold.folder / "ledgerfold.toml").write_text(entry)
        ledgerfold.variables |= {"SECRET": SECRET, "DB_CONNECTION_TIMEOUT_MS": 2000, "RISK_INTERVAL_MS": 1000}
        ledgerfold.variables |= {"RISK_RPC_URL": node.url, "RISK_HORIZON_URL": node.url, "RISK_REQUESTS_PER_SECOND": 0}
        worker = ledgerfold.start("worker", "--watch", f"{TOKEN}=token")
        await indexing.until(lambda: len(sent()) == 2 and observations(primary))
        await indexing.until(lambda: primary.sql("select through from ledgerfold.webhooks") >= sent()[-1])
        replica.catch_up_with(primary)
        replica.stop_streaming()
        pay(chain, 1)
        await indexing.until(lambda: len(sent()) == 3)

        with primary.frozen():
            replica.promote()
            kept = observations(replica)
            pay(chain, 1)
            await indexing.until(lambda: len(sent()) == 5 and observations(replica) > kept)
            assert worker.stop() == 0
        first, second, lost, last = (event["id"] for event in chain.events)
        assert sent() == [first, second, lost, lost, last]
        assert len(worker.logged("database_replaced")) == 1


async def test_a_stream_client_is_told_of_a_rewrite_that_took_the_place_of_a_lost_one(chain, node, pair):
    async def rewrite_with(contract, server):
        async with Database(server.conninfo) as database:
            await database.run(migrate)
            indexer = indexing.Indexer(database, chain, node.url)
            await indexer.watch({TOKEN: [], contract: []})
            await indexer.run_until(lambda: server.sql("select bool_and(holds_horizon) from ledgerfold.watches"))
            await indexer.catch_up()
            return await indexer.coverage()

    primary, replica = pair
    for contract in (TOKEN, OTHER, LATE):
        transfer(chain, contract=contract)
    chain.close()
    await rewrite_with(TOKEN, primary)
    replica.catch_up_with(primary)
    replica.stop_streaming()
    lost = await rewrite_with(OTHER, primary)
    assert lost.rewrites == 1
    replica.promote()
    await rewrite_with(LATE, replica)
    async with serving(replica.conninfo) as api, api.listen(last_event_id=f"{lost.horizon()}.1") as stream:
        async with asyncio.timeout(10):
            assert (await stream.frame())["event"] == "resync"
