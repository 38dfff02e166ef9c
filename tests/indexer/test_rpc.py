import asyncio
import base64
import gzip
import json
import traceback
import tracemalloc
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import pytest
from aiohttp import web

from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.simulator import Fault
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.events import to_base64
from ledgerfold.indexer.stellar.pager import Pager
from ledgerfold.indexer.stellar.pages import read_page
from ledgerfold.indexer.stellar.position import ORIGIN, end_of, position_at
from ledgerfold.indexer.stellar.rpc import Rpc, RpcError, TooMuch
from ledgerfold.indexer.stellar.values import to_json
from tests.indexer.helpers import A, B, emit, pages_asked, serving
from tests.indexing import SHARED, needs_shared

MEBIBYTE = 2**20


async def failure(url, headers=None, **options):
    async with Rpc(Endpoint(url, headers), **options) as rpc:
        with pytest.raises(RpcError) as caught:
            await rpc.health()
    return caught.value


def page_of(node, result):
    return read_page(
        Rpc(Endpoint(node.url)), Reply("rpc", "getEvents", json.dumps({"result": result}).encode()), ORIGIN
    )


@pytest.mark.parametrize(
    ("user", "headers", "sent"),
    [
        ("me:p%40ss", {}, "Basic " + base64.b64encode(b"me:p@ss").decode()),
        ("k%E2%82%ACy", {}, "Basic " + base64.b64encode("k€y:".encode()).decode()),
        ("me:pass", {"authorization": "Bearer token"}, "Bearer token"),
    ],
)
async def test_user_info_is_sent_unless_a_header_takes_its_place(node, user, headers, sent):
    async with Rpc(Endpoint(node.url.replace("//", f"//{user}@"), headers)) as rpc:
        await rpc.health()
    assert node.requests[0].headers.getall("Authorization") == [sent]


@pytest.mark.parametrize(
    ("status", "advice"), [(401, "STELLAR_RPC_HEADERS"), (403, "STELLAR_RPC_HEADERS"), (404, "SOROBAN_RPC_URL")]
)
async def test_an_http_error_says_what_to_check(status, advice):
    async with serving(lambda _: web.Response(status=status)) as url:
        message = str(await failure(url))
    assert f"{url} answered getHealth with HTTP {status}" in message
    assert advice in message


async def test_a_redirect_is_not_followed(node):
    async with serving(lambda _: web.Response(status=307, headers={"Location": node.url})) as url:
        assert "final URL" in str(await failure(url))
    assert node.requests == []


async def test_keys_that_a_server_repeats_are_in_no_exception():
    def echo(request):
        said = f"{request.url} {request.headers['X-Key']} {request.headers['Authorization']} \0"
        return {"error": {"code": -1, "message": said}}

    headers = {"X-Key": "Token SECRET4"}
    async with serving(echo) as url:
        url = url.replace("//", "//me:SECRET1@") + "/v1/SECRET2?key=SECRET3"
        echoed = await failure(url, headers)
    assert "[redacted]" in str(echoed)
    text = "".join(traceback.format_exception(echoed))
    assert not any(each in text for each in ("SECRET", "\0", base64.b64encode(b"me:SECRET1").decode()))


async def test_keys_are_not_in_the_error_of_an_unreachable_node(node):
    node.__exit__()
    error = await failure(node.url.replace("//", "//me:SECRET1@") + "/SECRET2?key=SECRET3")
    node.__enter__()
    assert "unreachable" in str(error)
    assert "SECRET" not in "".join(traceback.format_exception(error))


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("soon", 0), ("-1", 0), ("999999", 3600)])
async def test_retry_after_is_read_within_bounds(node, header, seconds):
    node.retry_after = header
    node.fail(Fault.RATE_LIMIT_RETRY_AFTER, method=None)
    assert (await failure(node.url)).retry_after == seconds


async def test_a_retry_after_date_holds_back_every_method(node, monkeypatch):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)

    monkeypatch.setattr("ledgerfold.indexer.upstream.asyncio", SimpleNamespace(sleep=sleep, Lock=asyncio.Lock))
    node.retry_after = format_datetime(datetime.now(UTC) + timedelta(minutes=30), usegmt=True)
    node.fail(Fault.RATE_LIMIT_RETRY_AFTER, method=None)
    async with Rpc(Endpoint(node.url)) as rpc:
        with pytest.raises(RpcError, match="429"):
            await rpc.ledger(1000)
        await rpc.health()
    assert pauses == [pytest.approx(1800, abs=200)]


@pytest.mark.parametrize("form", ["declared", "streamed", "compressed"])
async def test_an_oversized_reply_is_refused_without_being_held(node, form):
    node.fail(Fault.OVERSIZED, method=None)
    replies = {
        "declared": lambda: web.Response(body=b"{", headers={"Content-Length": str(2**30)}),
        "compressed": lambda: web.Response(
            body=gzip.compress(b" " * 160 * MEBIBYTE, 1), headers={"Content-Encoding": "gzip"}
        ),
    }
    reply = replies[form]() if form in replies else None
    async with serving(lambda _: reply) as url:
        tracemalloc.start()
        try:
            error = await failure(node.url if reply is None else url, max_reply_bytes=MEBIBYTE)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert isinstance(error, TooMuch)
    assert "larger than the limit of 1,048,576 bytes" in str(error)
    assert peak < 64 * MEBIBYTE  # the client's buffers, whatever the reply's size


async def test_pages_shrink_until_they_fit_even_inside_one_ledger(chain, node):
    ids = emit(chain, A, each=60)
    found, after = [], end_of(1000)
    async with Rpc(Endpoint(node.url), max_reply_bytes=5000) as rpc:
        pager = Pager(rpc, limit=100)
        for _ in range(30):
            try:
                page = await pager.page([A], after)
            except TooMuch:
                continue
            found, after = found + [event.id for event in page.events], page.through
            if page.at_tip:
                break
    assert found == ids


async def test_pages_grow_back_after_a_timeout(chain, node):
    chain.close(100)
    node.fail(Fault.SCAN_LIMIT)
    async with Rpc(Endpoint(node.url)) as rpc:
        pager = Pager(rpc)
        with pytest.raises(TooMuch):
            await pager.page([A], end_of(1050))
        for _ in range(9):
            await pager.page([A], end_of(1050))
    assert [page["pagination"]["limit"] for page in pages_asked(node)] == [10_000, *[5000] * 8, 10_000]


async def test_the_reply_for_another_contract_is_refused(chain, node):
    chain.close(30)
    emit(chain, A, B)
    async with Rpc(Endpoint(node.url)) as rpc:
        await Pager(rpc).page([A], end_of(1025))
        node.fail(Fault.REPEAT)
        with pytest.raises(RpcError, match="another request"):
            await Pager(rpc).page([B], end_of(1025))


async def test_an_empty_list_of_contracts_is_never_sent(node):
    async with Rpc(Endpoint(node.url)) as rpc:
        with pytest.raises(ValueError, match="whole network"):
            await Pager(rpc).page([], end_of(1000))
    assert node.requests == []


@pytest.mark.parametrize(
    "flaw",
    [{"id": "1-2"}, {"id": position_at(1002)}, {"txHash": "z" * 64}, {"contractId": "C\0"}, {"ledgerClosedAt": "now"}],
)
def test_a_garbled_page_is_refused_whole(chain, node, flaw):
    emit(chain, A)
    result = {"events": chain.events, "cursor": end_of(1001), "latestLedger": 1001}
    assert page_of(node, result).at_tip
    with pytest.raises(RpcError, match="garbled"):
        page_of(node, result | {"events": [chain.events[0] | flaw]})


def test_an_early_version_22_end_marker_ends_its_ledger(node):
    marker = position_at(1001, 2**20 - 1, 0, 2**32 - 2)
    assert page_of(node, {"events": [], "cursor": marker, "latestLedger": 1001}).through == end_of(1001)


@needs_shared
def test_recorded_replies_parse(node):
    folder = SHARED / "data/chain/responses"
    examples = json.loads((folder / "docs-getEvents-testnet-2026-07.json").read_text())
    results = [each["value"] for each in examples.values() if each["name"] == "getEventsResult"]
    old = json.loads((folder / "v22-events-testnet-2024-12.json").read_text())
    results.append({"events": old, "cursor": old[-1]["id"], "latestLedger": old[-1]["ledger"]})
    assert len(results) == 3
    for result in results:
        page = page_of(node, result)
        assert page.through == result["cursor"]
        assert [(e.id, to_base64(e.value)) for e in page.events] == [(e["id"], e["value"]) for e in result["events"]]
        assert all(to_json(event.topics[0]) == event.symbol for event in page.events)
