import asyncio
import hashlib
import html
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from aiohttp import web

from ledgerfold.indexer.archive import reading
from ledgerfold.indexer.archive import recorder as recording
from ledgerfold.indexer.archive.recorder import Recorder
from ledgerfold.indexer.archive.records import COLUMNS, Record, unpack_body
from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.archive.retention import prune, set_retention, sweep_if_due
from ledgerfold.indexer.archive.settings import ArchiveSettings
from ledgerfold.indexer.simulator import Fault, Node
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.rpc import Rpc, RpcError
from ledgerfold.indexer.upstream import Upstream, UpstreamError
from ledgerfold.schema.counters import read_counters
from ledgerfold.schema.database import Database
from tests.indexer.helpers import A, B, C, emit, index, pages_asked, seen, serving, watch
from tests.indexing import until


def reply(body=b"{}", **fields):
    return Reply("mine", "/prices", body, **{"status_code": 200} | fields)


async def archived(database):
    rows = await database.rows(f"select body, {COLUMNS} from ledgerfold.responses order by collected_at")
    return [(Record(*row), body and unpack_body(body)) for body, *row in rows]


async def record(database, *replies, settings=None, **options):
    async with Recorder(database, settings or ArchiveSettings()) as recorder:
        for each in replies:
            recorder.record(each, **options)
    return await archived(database)


def long_ago():
    return reply(collected_at=datetime.now(UTC) - timedelta(days=31))


async def test_outcomes_follow_the_status_and_are_counted(database):
    replies = [reply(status_code=status) for status in (200, 304, 404, 503, None)]
    found = await record(database, *replies, reply(None, error_kind="timeout", error_message="é\0" * 900))
    outcomes = [each.outcome for each, _ in found]
    assert outcomes == ["ok", "ok", "client_error", "server_error", "transport_error", "timeout"]
    assert (len(found[-1][0].error_message), found[-1][0].body_hash, found[-1][1]) == (1000, None, None)
    assert (await read_counters(database))["responses_archived"]["mine ok"] == 2


@pytest.mark.parametrize(("cap", "kept"), [(1, "a"), (4, "a"), (5, "a😀"), (8, "a😀"), (9, "a😀😀")])
async def test_a_body_is_cut_between_characters_and_hashed_whole(database, cap, kept):
    whole = "a😀😀".encode()
    [(found, body)] = await record(database, reply(whole), settings=ArchiveSettings(max_body_bytes=cap))
    assert (body.decode(), found.body_truncated) == (kept, cap < 9)
    assert (found.body_hash, found.body_bytes) == (hashlib.sha256(whole).hexdigest(), 9)


async def test_recording_again_loses_neither_the_whole_body_nor_a_hold(database):
    again, settings = reply(b"123456"), ArchiveSettings(max_body_bytes=2)
    for options in ({}, {"whole": True, "hold": True}, {}):
        [(found, body)] = await record(database, again, settings=settings, **options)
    assert (body, found.body_truncated, found.expires_at) == (b"123456", False, None)
    assert (await read_counters(database))["responses_archived"] == {"mine ok": 1}


async def test_secrets_are_redacted_in_any_spelling_and_before_the_cut(database):
    echo = rb"open/sesame open%2Fsesame open\/sesame ledger open/sesame"
    params = {"page": [{"apiKey": 1, "keys": ["k"], "note": "ledger"}]}
    async with Recorder(database, ArchiveSettings(max_body_bytes=45, secrets=("ledger",))) as recorder:
        recorder.conceal(["open/sesame"])
        recorder.record(Reply("mine", "https://me:pw@host/p?access_token=t&n=1", echo, request_params=params))
        params.clear()
    [(found, body)] = await archived(database)
    assert body == b"[redacted] [redacted] [redacted] ledger [reda"
    assert (found.body_redacted, found.body_hash) == (True, hashlib.sha256(echo).hexdigest())
    assert found.endpoint == "https://[redacted]@host/p?access_token=[redacted]&n=1"
    assert found.request_params == {"page": [{"apiKey": "[redacted]", "keys": ["k"], "note": "[redacted]"}]}


async def test_an_ordinary_word_among_the_secrets_spoils_no_name(database, node):
    settings, endpoint = ArchiveSettings(secrets=("t",)), Endpoint(f"{node.url}/stellar")
    async with Recorder(database, settings) as recorder, Rpc(endpoint, recorder) as rpc:
        await rpc.health()
    assert [(e.source_key, e.endpoint) for e, _ in await archived(database)] == [
        ("stellar-rpc", f"{node.url}#getHealth")
    ]


@pytest.mark.parametrize("bound", [{"queue_replies": 4}, {"queue_bytes": 400}])
async def test_a_full_queue_drops_routine_replies_first_and_says_so(database, logs, bound):
    async with Recorder(database, ArchiveSettings(**bound)) as recorder:
        for number in range(6):
            recorder.record(reply(b"x" * 90, subject=str(number)), whole=number > 2)
    assert sorted(each.subject for each, _ in await archived(database)) == ["0", "1", "3", "4"]
    assert [(e["action"], e["source"], e["endpoint"]) for e in logs] == [("archive_dropped", "mine", "/prices")] * 2
    assert (await read_counters(database))["responses_lost"] == {"dropped": 2}


async def test_a_bad_reply_raises_nothing_and_costs_no_other(database):
    await record(database, reply(), retention_days=0)
    [(found, _)] = await record(database, reply(latency_ms=-1), reply("text"), reply(), retention_days=2)
    assert found.expires_at - found.collected_at == timedelta(days=2)
    assert (await read_counters(database))["responses_lost"] == {"failed": 3}


async def test_a_lost_connection_delays_a_record_and_does_not_lose_it(database):
    async with Database(database.conninfo) as own:
        [(pid,)] = await own.rows("select pg_backend_pid()")
        await database.rows("select pg_terminate_backend(pid, 5000) from pg_stat_activity where pid = %s", [pid])
        async with Recorder(own) as recorder:
            recorder.record(reply())
            await until(lambda: archived(database))


async def test_stopping_gives_up_on_a_database_that_does_not_answer(database, logs, monkeypatch):
    monkeypatch.setattr(recording, "_FLUSH_FOR", 0.05)
    async with database.transaction() as connection:
        await connection.execute("lock ledgerfold.responses")
        async with Recorder(database) as recorder:
            recorder.record(reply())
    assert [line["reason"] for line in logs] == ["the process is stopping"]


async def test_a_disabled_archive_records_nothing(database):
    assert await record(database, reply(), settings=ArchiveSettings(enabled=False)) == []


async def test_pruning_spares_a_hold_that_is_placed_meanwhile(database):
    held, fresh = long_ago(), reply()
    await record(database, held, fresh, *(long_ago() for _ in range(5)))
    async with database.transaction() as connection:
        await set_retention(connection, held.id, None)
        assert await prune(database, batch=2) == 5
    assert await prune(database) == 0
    assert [each.id for each, _ in await archived(database)] == [held.id, fresh.id]
    assert (await read_counters(database))["responses_pruned"] == {"": 5}


async def test_a_missed_sweep_is_made_up_once_by_one_worker(database, logs):
    await record(database, long_ago())
    await database.rows("update ledgerfold.sweeps set swept_at = now() - interval '3 days'")
    await asyncio.gather(sweep_if_due(database), sweep_if_due(database))
    await record(database, long_ago())
    await sweep_if_due(database)
    assert [line["deleted"] for line in logs] == [1]
    assert len(await archived(database)) == 1


@pytest.mark.parametrize(
    ("fault", "kind", "outcome"),
    [
        (Fault.RATE_LIMIT, "rate_limit", "client_error"),
        (Fault.UNAVAILABLE, "refused", "server_error"),
        (Fault.HANG, "timeout", "timeout"),
        (Fault.DISCONNECT, "transport", "transport_error"),
        (Fault.CUT, "transport", "transport_error"),
        (Fault.HTML, "garbled", "ok"),
        (Fault.CRASH, "refused", "ok"),
    ],
)
async def test_each_failure_is_told_apart_and_recorded(database, node, fault, kind, outcome):
    node.fail(fault, method=None)
    timeout = 0.1 if fault is Fault.HANG else 30
    async with Recorder(database) as recorder, Rpc(Endpoint(node.url), recorder, timeout=timeout) as rpc:
        with pytest.raises(UpstreamError) as caught:
            await rpc.health()
    [(found, _)] = await archived(database)
    assert (caught.value.kind, found.outcome, found.id) == (kind, outcome, caught.value.reply.id)
    assert str(caught.value).startswith(found.error_message)


async def test_routine_calls_are_sampled_unless_they_are_kept(database):
    async with (
        serving(lambda request: {"asked": request.path_qs.replace("SECRET", "")}) as url,
        Recorder(database) as recorder,
        Upstream("horizon", Endpoint(f"{url}/SECRET1/?key=SECRET2"), recorder) as horizon,
    ):
        replies = [await horizon.get("/assets", {"page": page}) for page in range(4)]
        horizon.keep(replies[2], subject="market", collection_run_id="run")
    [(sampled, _), (kept, body)] = await archived(database)
    assert (sampled.id, kept.id, kept.subject, kept.collection_run_id) == (
        replies[0].id,
        replies[2].id,
        "market",
        "run",
    )
    assert (kept.endpoint, kept.method, kept.request_params) == (f"{url}/assets", "GET", {"page": 2})
    assert json.loads(body) == {"asked": "/1/assets?key=2&page=2"}


async def test_the_body_of_a_refusal_is_kept_without_the_key_that_it_echoes(database):
    async with (
        serving(lambda request: web.Response(status=401, text=request.headers["Authorization"])) as url,
        Recorder(database) as recorder,
        Upstream("horizon", Endpoint(url, {"Authorization": "Bearer SECRET1"}), recorder) as horizon,
    ):
        with pytest.raises(UpstreamError):
            await horizon.get("/")
    assert [body for _, body in await archived(database)] == [b"[redacted]"]


@pytest.mark.parametrize(
    ("tail", "user", "headers"),
    [
        ("/Zq1|Zq2:Zq3", "", {}),  # sent with only some of it percent-encoded
        ("/?k=Zq1%2fZq2:é Zq3", "", {}),
        ("/?Zq1Zq2==", "", {}),
        ("/?apikey=Zq1", "", {}),
        ("/", "me:Zq1@", {}),
        ("/", "", {"X-Key": "Zq1"}),
        ("/", "", {"Authorization": "Bearer Zq1"}),
        ("/", "", {"X-Key": "Zq1<'&\"Zq2"}),
    ],
)
async def test_no_echo_of_a_key_is_stored_or_raised(database, tail, user, headers):
    def echo(request):
        key = request.headers.get("X-Key") or request.headers.get("Authorization", "").removeprefix("Bearer ")
        said = f"{request.raw_path} {'Zq1' if user else key} {html.escape(key)} {json.dumps(key)}"
        return {"error": {"code": -1, "message": said}}

    async with (
        serving(echo) as url,
        Recorder(database) as recorder,
        Rpc(Endpoint(url.replace("//", f"//{user}") + tail, headers), recorder) as rpc,
    ):
        with pytest.raises(RpcError) as caught:
            await rpc.health()
    [(found, body)] = await archived(database)
    assert found.body_redacted
    assert "Zq" not in f"{caught.value} {found} {body}"


async def test_a_short_key_spoils_no_good_reply(database):
    async with Recorder(database) as recorder:
        recorder.conceal(["1"])
        recorder.record(Reply("mine", "http://127.0.0.1", b'{"id":1}', status_code=200))
    assert [(each.endpoint, body) for each, body in await archived(database)] == [("http://127.0.0.1", b'{"id":1}')]


async def test_a_reply_about_several_contracts_is_found_by_each(chain, indexer):
    emit(chain, A, B)
    await index(indexer, A, B)
    [(carrier,)] = await indexer.database.rows("select reply_id from ledgerfold.pages")
    for contract in (A, B, C):
        found = await reading.page(indexer.database, reading.Filter(subject=contract), None, 200)
        assert (carrier in {each.id for each in found}) == (contract != C)


async def test_the_refusals_behind_a_gap_are_kept_as_one_run(chain, node, indexer, logs):
    emit(chain, A, ledgers=20)
    node.nodes = [Node(retention=5)]
    indexer.configure(start_ledger=1001)
    await watch(indexer, A)
    await indexer.run_until(lambda: any(line.get("action") == "gap" for line in logs))
    proof = await reading.page(indexer.database, reading.Filter(collection_run_id="gap-1001"), None, 200)
    assert ["1016" in each.error_message for each in proof] == [True] * 4


async def test_each_page_names_its_whole_reply_and_quiet_polls_add_nothing(chain, node, indexer):
    ids = emit(chain, A, each=500, ledgers=4)
    indexer.configure(page_limit=1000)
    await index(indexer, A)
    found = {each.id: (each, body) for each, body in await archived(indexer.database)}
    carried = []
    for name, digest in await indexer.database.rows("select reply_id, reply_hash from ledgerfold.pages order by id"):
        kept, body = found[name]
        assert (hashlib.sha256(body).digest(), kept.body_hash, kept.subject) == (digest, digest.hex(), A)
        assert len(body) > ArchiveSettings().max_body_bytes
        carried += [event["id"] for event in json.loads(body)["result"]["events"]]
    assert carried == ids
    asked = len(pages_asked(node))
    await indexer.run_until(lambda: len(pages_asked(node)) > asked + 10)
    assert len(await archived(indexer.database)) <= len(found) + 4  # a new worker's sample of each method


async def test_the_replies_behind_a_halt_are_kept_as_one_run(chain, indexer):
    emit(chain, A, ledgers=10)
    await index(indexer, A)
    chain.fork(after=1007)
    emit(chain, A, ledgers=10)
    await seen(indexer, lambda coverage: coverage.halt)
    proof = [each for each, _ in await archived(indexer.database) if each.collection_run_id]
    assert len({each.collection_run_id for each in proof}) == 1
    assert 1010 in {each.request_params.get("params", {}).get("startLedger") for each in proof}  # the witness's


async def test_the_manuals_collector_runs(database):
    manual, names = (Path(__file__).parents[2] / "docs/archive.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    async with serving(lambda _: {"XLM": 1}) as url:
        quotes, name, digest = await names["collect"](database, url)
    [(kept, _), (held, _)] = await archived(database)
    assert (quotes, kept.id, kept.body_hash, kept.subject, held.expires_at) == (
        {"XLM": 1},
        name,
        digest.hex(),
        "XLM",
        None,
    )
