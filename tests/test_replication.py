"""Real workers and API copies, on a primary and its streaming replica."""

from collections import Counter
from contextlib import AsyncExitStack, suppress
from functools import partial
from uuid import uuid4

import httpx
import pytest

from ledgerfold.indexer.simulator import Fault, xdr
from ledgerfold.schema.database import Database
from ledgerfold.schema.migrate import migrate
from tests import indexing
from tests.api.serving import ANA, BO, CY, OTHER, TOKEN, Client, transfer
from tests.api.test_changes import changes
from tests.dao import signing
from tests.dao.test_notifications import flags
from tests.processes import free_port
from tests.replication import any_of, servers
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
