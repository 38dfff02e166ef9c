import json
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from ledgerfold.api import boards, streams
from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel.dao import dao
from ledgerfold.readmodel.dao.changes import CHANNELS
from tests.api.serving import ANA, BO, Listener, serving
from tests.indexing import until

DAO, SECOND = xdr.contract(7), xdr.contract(8)
ALL_CHANGED = [f"{each}_changed" for each in CHANNELS]


def emit(chain, symbol, *fields, contract=DAO):
    return chain.emit(contract, [xdr.symbol(symbol)], xdr.vec(*fields))


def join(chain, who=ANA, contract=DAO):
    return emit(chain, "joined", xdr.address(who), xdr.i128(100), contract=contract)


def request_loan(chain):
    emit(chain, "loan_req", xdr.u32(0), xdr.address(ANA), xdr.i128(10), xdr.i128(11))


@pytest.fixture
async def commit(indexer, chain):
    async def commit():
        chain.close()
        await indexer.catch_up()
        return chain.latest

    indexer.projections = [dao]
    await indexer.watch({DAO: ["dao"], SECOND: ["dao"]})
    join(chain)
    await commit()
    return commit


class Changes(Listener):
    async def data(self):
        """Checks what ourdao-frontend does, and returns the rest."""
        frame = await self.frame()
        data = json.loads(frame["data"])
        assert (list(frame), frame["event"]) == (["event", "id", "data"], data["type"])
        assert isinstance(data.pop("timestamp"), int)
        assert None not in data.values()
        return data

    async def notices(self, count):
        found = [await self.data() for _ in range(count)]
        assert all(isinstance(each["payload"].pop("timestamp"), int) for each in found)
        return [(each["channel"], *each["payload"].values()) for each in found]


@asynccontextmanager
async def changes(api, path="/api/stream", headers=None, **params):
    async with api.stream("GET", path, params=params, headers=headers) as response:
        listener = Changes(response)
        assert await listener.data() == {"type": "notification", "payload": {"message": "Connected to stream"}}
        yield listener


async def missed(api, last_event_id):
    async with api.stream("GET", "/api/stream", headers={"last-event-id": str(last_event_id)}) as response:
        listener = Changes(response)
        first = await listener.data()
        assert (first["type"], first["payload"]["lastKnownLedger"]) == ("resync", int(listener.last_id))
        return first["payload"]["missed"]


async def test_a_browser_gets_every_header_before_the_first_frame_on_both_mounts(api, commit, chain):
    origin = "http://localhost:3000"
    expected = {
        "content-type": "text/event-stream", "cache-control": "no-store", "connection": "keep-alive",
        "x-accel-buffering": "no", "access-control-allow-origin": origin, "content-encoding": None,
    }  # fmt: skip
    for path in ("/api/stream", "/frontend/api/stream"):
        async with changes(api, path, {"origin": origin}) as listener:
            assert {name: listener.headers.get(name) for name in expected} == expected
            assert listener.last_id == str(chain.latest)


async def test_a_loan_signals_its_proposal_itself_and_its_borrower(api, commit, chain):
    async with changes(api) as listener:
        request_loan(chain)
        ledger = await commit()
        assert await listener.notices(1) == [("loan_proposals_changed", "loan_req", ledger)]
        emit(chain, "loan_appr", xdr.u32(0), xdr.address(ANA), xdr.i128(10))
        ledger = await commit()
        channels = ("loan_proposals_changed", "loans_changed", "members_changed")
        assert sorted(await listener.notices(3)) == [(each, "loan_appr", ledger) for each in channels]
        assert listener.last_id == str(ledger)


async def test_one_commit_gives_one_frame_a_channel_from_one_reading_for_all_clients(api, commit, chain, monkeypatch):
    encoded, frame = [], boards.frame
    async with AsyncExitStack() as stack:
        listeners = [await stack.enter_async_context(changes(api)) for _ in range(10)]
        monkeypatch.setattr(boards, "frame", lambda event, **fields: encoded.append(event) or frame(event, **fields))
        for number in range(10, 60):
            join(chain, xdr.account(number))
        request_loan(chain)
        ledger = await commit()
        for each in listeners:
            assert await each.notices(2) == [
                ("members_changed", "joined", ledger),
                ("loan_proposals_changed", "loan_req", ledger),
            ]
    assert len(encoded) == 2
    assert 'ourdao_sse_messages_total{event_type="notification"} 30.0' in (await api.get("/metrics")).text


async def test_a_client_hears_only_its_channels_of_its_dao(api, commit, chain):
    async with changes(api, channels="members, loans") as first, changes(api, contract=SECOND) as second:
        request_loan(chain)
        join(chain, contract=SECOND)
        earlier = await commit()
        join(chain, BO)
        later = await commit()
        assert await first.notices(1) == [("members_changed", "joined", later)]
        assert await second.notices(1) == [("members_changed", "joined", earlier)]
    assert (await api.refusal("/api/stream?channels=members_changed"))[:2] == (400, "BAD_REQUEST")


async def test_a_stream_opened_before_anything_is_indexed_hears_the_first_fold(api, indexer, chain):
    async with changes(api, headers={"last-event-id": "5"}) as listener:
        assert listener.last_id == "0"
        indexer.projections = [dao]
        join(chain)
        chain.close()
        await indexer.watch({DAO: ["dao"]})
        await indexer.catch_up()
        assert await listener.notices(1) == [("members_changed", "joined", chain.latest)]


async def test_a_rebuild_signals_every_channel_and_says_when_it_replayed_an_event(api, commit, indexer, database):
    [folds_now] = await indexer.logged()
    async with changes(api) as listener:
        await indexer.reindex()
        assert await listener.notices(6) == [(each, "reindex") for each in ALL_CHANGED]
        await database.rows(
            """insert into ledgerfold.failures (projection, contract, event_id, tx_hash, ledger)
               values ('dao', %s, %s, %s, 1)""",
            [DAO, folds_now.id, folds_now.tx_hash],
        )
        await indexer.reindex()
        assert await listener.notices(6) == [(each, "replay") for each in ALL_CHANGED]
    metrics = (await api.get("/metrics")).text
    assert 'ourdao_replay_outcomes_total{outcome="replayed"} 1.0' in metrics
    assert "ourdao_reindex_runs_total 2.0" in metrics


async def test_missed_is_false_only_when_that_is_certain(api, commit, indexer, chain):
    await missed(api, 0)
    join(chain, BO)
    changed, quiet = await commit(), await commit()
    await commit()
    assert await missed(api, quiet) is False
    for doubtful in (changed - 1, changed, chain.latest + 1, "abc", "9" * 50):
        assert await missed(api, doubtful) is True
    await indexer.reindex()
    assert await missed(api, chain.latest) is True
    assert await missed(api, await commit()) is False


async def test_a_lost_listener_tells_clients_to_resync(api, commit, database, chain):
    async with changes(api) as listener:
        await database.rows(
            """select pg_terminate_backend(pid) from pg_stat_activity
               where datname = current_database() and query = 'listen ledgerfold'"""
        )
        assert await listener.data() == {"type": "resync", "payload": {"missed": True, "lastKnownLedger": chain.latest}}


async def test_a_quiet_change_stream_has_a_heartbeat_event(database, database_url, monkeypatch):
    monkeypatch.setattr(streams, "HEARTBEAT_EVERY", 0.01)
    async with serving(database_url) as api, changes(api) as listener:
        assert await listener.data() == {"type": "heartbeat"}


async def test_one_address_has_one_cap_for_both_streams(database, database_url):
    async with serving(database_url, max_streams_per_ip=2, trusted_proxies=1, stream_retry_after=7) as api:
        async with changes(api), api.listen(), changes(api, headers={"x-forwarded-for": "192.0.2.1"}):
            for path in ("/api/stream", "/api/v1/events/stream"):
                refused = await api.get(path)
                assert (refused.status_code, refused.headers["retry-after"]) == (503, "7")
                assert (refused.json()["connectedStreams"], refused.json()["maxConnectionsPerIp"]) == (3, 2)
        await api.until_streams(0)
        async with changes(api), changes(api):
            assert "ourdao_sse_connections 2.0" in (await api.get("/metrics")).text


async def test_after_a_reorg_an_open_stream_is_told_to_resync_and_counts_the_new_chains_ledgers(
    api, chain, commit, database, indexer
):
    emit(chain, "joined", xdr.void())
    await commit()
    async with changes(api) as stream:
        indexer.configure(recover=True)
        chain.reset(first_ledger=100)
        join(chain, BO)
        chain.close()
        await indexer.catch_up()
        while (frame := await stream.data())["type"] != "resync":
            pass
        assert (frame["payload"]["missed"], int(stream.last_id) <= chain.latest) == (True, True)
    assert await database.rows("select resolution from ledgerfold.failures") == [("orphaned",)]


async def test_a_fault_in_making_notices_ends_no_server_and_they_follow_once_it_passes(commit, chain, api, monkeypatch):
    async def broken(*arguments):
        failures.append(arguments)
        raise KeyError

    failures = []
    async with changes(api, channels="members") as stream:
        with monkeypatch.context() as patch:
            patch.setattr(boards, "last_changes", broken)
            join(chain, BO)
            await commit()
            await until(lambda: len(failures) > 1)
            assert len(await api.event_ids()) == 2
        assert await stream.notices(1) == [("members_changed", "joined", chain.latest)]
