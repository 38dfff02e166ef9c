"""Backfills through the command's own steps. A thread decodes here; the command's test has real processes."""

import base64
import gzip
import json
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from random import Random

import msgspec
import pytest
import zstandard

from ledgerfold.indexer import imported
from ledgerfold.indexer.audit.digests import read_digest
from ledgerfold.indexer.audit.provenance import provenance
from ledgerfold.indexer.audit.tampering import check_log
from ledgerfold.indexer.backfill import filling, sources
from ledgerfold.indexer.backfill.appending import span_of
from ledgerfold.indexer.backfill.lake import Layout, unpack
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.simulator import MAINNET, Chain, Fault, Node, Simulator, write_lake, xdr
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.ledgers import MalformedLedger
from ledgerfold.indexer.watchlist import accept_gaps
from ledgerfold.readmodel.builds import live_build
from ledgerfold.readmodel.status import gaps_of
from ledgerfold.readmodel.verifying import check_read_model
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.backfilling import backfill
from ledgerfold.scripts.settings import Settings
from tests.indexing import SHARED, needs_shared
from tests.readmodel.nursery import FACTORY, Heard, nursery, say, words

A, B = xdr.contract(2), xdr.contract(3)
TRANSFER = (xdr.symbol("transfer"), xdr.account_address(1), xdr.account_address(2))


def grown(chain, ledgers=40):
    for _ in range(ledgers):
        for contract in (A, B):
            chain.emit(contract, TRANSFER, xdr.i128(chain.latest))
        chain.close()
    return chain


def served(chain, first=0, last=2**31, contracts=(A,)):
    events = msgspec.convert(chain.events, list[RawEvent])
    return [each for each in events if first <= each.ledger <= last and each.contract in contracts]


@pytest.fixture
def chain():
    """Ledgers 1000-1040, of which a node keeps 1031-1040."""
    return grown(Chain(retention=10))


@pytest.fixture
def lake(chain, tmp_path):
    return write_lake(chain, tmp_path)


@pytest.fixture
def fill(database, indexer, node, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "ProcessPoolExecutor", lambda *_, **__: ThreadPoolExecutor(1))

    async def fill(first=None, last=None, watch=None, lake=str(tmp_path), url=node.url):
        named = {A: ["token"]} if watch is None else watch
        ledgers = first and range(first, last + 1)
        await backfill(database, Settings(soroban_rpc_url=url), lake, ledgers, named, {}, indexer.projections)

    return fill


async def gaps(indexer, contract=A):
    return [(gap.from_ledger, gap.to_ledger, gap.accepted) for gap in gaps_of(await indexer.coverage(), contract)]


@contextmanager
def serving(folder, detours=()):
    """Its first answers are the `detours`, each a status and a location."""
    heard, detours = [], list(detours)

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not detours:
                return super().do_GET()
            status, location = detours.pop(0)
            self.send_response(status)
            self.send_header("Location", location)
            return self.end_headers()

        def end_headers(self):
            heard.append(self.headers)
            self.send_header("ETag", '"1"')
            super().end_headers()

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", heard
        server.shutdown()


@pytest.mark.parametrize(("batch", "partition", "suffix"), [(1, 64_000, "zst"), (8, 1, "zstd"), (7, 2, "zst")])
async def test_a_lake_gives_the_events_that_a_node_would(indexer, chain, fill, tmp_path, batch, partition, suffix):
    write_lake(chain, tmp_path, ledgers_per_batch=batch, batches_per_partition=partition, suffix=suffix)
    await fill(1003, 1020)
    assert await indexer.logged() == served(chain, 1003, 1020)
    assert (await live_build(indexer.database, "token")).checkpoints[A].span == span_of(range(1003, 1021))


def test_a_key_is_as_galexie_writes_it():
    assert Layout("", 1, 64_000).key(53_312_000) == "FCD285FF--53312000-53375999/FCD285FF--53312000"


async def test_a_web_server_a_public_bucket_and_an_archive_node_agree(indexer, chain, fill, tmp_path, monkeypatch):
    write_lake(chain, tmp_path / "bucket" / "pubnet", suffix="zstd")
    with serving(tmp_path) as (url, heard), Simulator(chain, nodes=[Node(archive=True)]) as archive:
        monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
        monkeypatch.delenv("AWS_SKIP_SIGNATURE", raising=False)
        monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        await fill(1001, 1005, lake=f"{url}/bucket/pubnet/")
        await fill(1006, 1010, lake="s3://bucket/pubnet")
        with pytest.raises(LedgerfoldError, match="2 of the ledgers"):
            await fill(1011, 1042, lake=None, url=archive.url)
    assert await indexer.logged() == served(chain)
    assert {each["Authorization"] for each in heard} == {None}


async def test_a_page_names_its_object_and_the_archive_keeps_no_ledger(indexer, lake, fill):
    await fill(1005, 1006)
    found = await provenance(indexer.database, (await indexer.logged_ids())[1])
    packed = lake[1006].read_bytes()
    assert (found.body_hash, found.body_status) == (sha256(packed).hexdigest(), "truncated")
    query = "select endpoint, body_bytes, body_hash from ledgerfold.responses where id = %s"
    assert await indexer.database.rows(query, [found.response_id]) == [
        (str(lake[1006]), len(packed), sha256(packed).digest())
    ]


async def test_a_worker_started_later_passes_the_hole_and_a_second_run_fills_it(indexer, chain, lake, fill):
    await fill(1001, 1010)
    await indexer.catch_up()
    assert await gaps(indexer) == [(1011, 1030, True)]
    await fill(watch={})
    assert (await indexer.logged(), await gaps(indexer)) == (served(chain), [])
    assert (await live_build(indexer.database, "token")).checkpoints[A].skipped == 0


async def test_beside_a_worker_the_tail_is_left_alone_and_rebuilds_are_few(indexer, chain, lake, fill, monkeypatch):
    monkeypatch.setattr(filling, "_COMMIT_PARTS", 1)
    await indexer.watch({A: ["token"], B: []})
    indexer.start()
    await indexer.catch_up()
    before, build = await indexer.coverage(), await live_build(indexer.database, "token")
    await fill(1001, 1099)
    await indexer.catch_up()
    after = await indexer.coverage()
    assert (after.watches[A].revision, after.watches[B].polled) == (before.watches[A].revision, True)
    assert after.rewrites > before.rewrites
    live = await live_build(indexer.database, "token")
    assert (live.id - build.id in (1, 2), live.checkpoints[A].skipped) == (True, 0)
    assert [each for each in await indexer.logged() if each.contract == A] == served(chain)


async def test_a_new_contract_is_shared_with_a_running_worker(indexer, chain, lake, fill, monkeypatch):
    monkeypatch.setattr(filling, "_COMMIT_PARTS", 1)
    await indexer.watch({B: []})
    indexer.start()
    await indexer.catch_up()
    await fill(1001, 1035)
    await indexer.catch_up()
    assert [each for each in await indexer.logged() if each.contract == A] == served(chain)


async def test_a_password_in_a_lakes_url_is_sent_and_never_shown(indexer, lake, fill, tmp_path):
    lake[1002].unlink()
    with serving(tmp_path) as (url, heard), pytest.raises(LedgerfoldError, match="is missing") as refusal:
        await fill(1001, 1002, lake=url.replace("//", "//ana:hunter22@"))
    assert {each["Authorization"] for each in heard} == {f"Basic {base64.b64encode(b'ana:hunter22').decode()}"}
    kept = await indexer.database.rows("select r::text, p::text from ledgerfold.responses r, ledgerfold.pages p")
    assert kept
    assert "hunter22" not in f"{kept}{refusal.value}"


async def test_a_redirect_carries_a_lakes_key_to_no_other_server(lake, fill, tmp_path):
    with (
        serving(tmp_path) as (other, overheard),
        serving(tmp_path, [(302, f"{other}/.config.json")]) as (url, _),
        pytest.raises(LedgerfoldError, match="redirects are not followed") as refusal,
    ):
        await fill(1001, 1002, lake=f"{url}/hunter22?token=hunter33")
    assert overheard == []
    assert "hunter" not in str(refusal.value)


async def test_a_busy_web_server_is_asked_again(indexer, chain, lake, fill, tmp_path):
    with serving(tmp_path, [(503, ""), (429, "")]) as (url, _):
        await fill(1001, 1002, lake=url)
    assert await indexer.logged() == served(chain, 1001, 1002)


@pytest.mark.parametrize("fault", [Fault.QUEUE_FULL, Fault.CRASH, Fault.UNAVAILABLE])
async def test_a_busy_archive_node_leaves_no_gap(indexer, chain, fill, fault):
    with Simulator(chain, nodes=[Node(archive=True)]) as archive:
        archive.fail(fault, times=2, method="getLedgers")
        await fill(1001, 1005, lake=None, url=archive.url)
    assert await indexer.logged() == served(chain, 1001, 1005)


async def test_filling_the_gap_that_stopped_a_tail_lets_it_go_on(indexer, chain, lake, fill):
    indexer.configure(start_ledger=1001)
    await indexer.watch({A: ["token"]})
    indexer.start()
    await indexer.run_until(lambda: gaps(indexer))
    await fill()
    grown(chain, 2)
    await indexer.catch_up()
    assert (await indexer.logged(), await gaps(indexer)) == (served(chain), [])


async def test_missing_and_corrupt_objects_are_named_and_stay_gaps(indexer, chain, lake, fill, tmp_path):
    lake[1001].unlink()
    lake[1004].write_bytes(lake[1004].read_bytes()[:-20])
    lake[1006].write_bytes(lake[1007].read_bytes())
    lake[1010].write_bytes(b"<html>")
    with pytest.raises(LedgerfoldError) as refusal:
        await fill(1001, 1010)
    assert all(lake[each].name in str(refusal.value) for each in (1001, 1004, 1006, 1010))
    assert await gaps(indexer) == [(1001, 1001, True), (1004, 1004, True), (1006, 1006, True), (1010, 1010, False)]
    assert [each.ledger for each in await indexer.logged()] == [1002, 1003, 1005, 1007, 1008, 1009]
    write_lake(chain, tmp_path)
    await fill(1001, 1010)
    assert (await indexer.logged(), await gaps(indexer)) == (served(chain, last=1010), [])


async def test_the_whole_network_over_a_contract_doubles_nothing(indexer, chain, lake, fill):
    await fill(1005, 1010)
    await fill(1001, 1020, watch={"all": []})
    await fill(1001, 1020)
    assert await indexer.logged() == served(chain, last=1020, contracts=(A, B))


async def test_another_chain_or_network_is_refused(indexer, chain, lake, fill, tmp_path):
    other = write_lake(grown(Chain(seed=1)), tmp_path / "other")
    write_lake(Chain(passphrase=MAINNET), tmp_path / "mainnet")
    await fill(1005, 1010)
    lake[1013].write_bytes(other[1013].read_bytes())
    for first, last, folder in [(1011, 1012, "other"), (1001, 1004, "other"), (1011, 1015, "")]:
        with pytest.raises(LedgerfoldError, match="hash chain is broken"):
            await fill(first, last, lake=str(tmp_path / folder))
    with pytest.raises(LedgerfoldError, match=r"Public Global.*this database holds 'Test SDF"):
        await fill(1011, 1012, lake=str(tmp_path / "mainnet"))
    assert await indexer.logged() == served(chain, 1005, 1010)


async def test_a_lake_that_differs_at_the_anchor_is_refused(indexer, fill, tmp_path):
    write_lake(grown(Chain(seed=1)), tmp_path)
    await indexer.watch({A: []})
    await indexer.run_until(lambda: indexer.database.rows("select 1 from ledgerfold.network where anchor_ledger > 0"))
    with pytest.raises(LedgerfoldError, match="hash chain is broken"):
        await fill(1001, 1002)


async def test_a_resting_tail_is_not_made_to_skip(indexer, chain, fill, tmp_path):
    await indexer.watch({A: []})
    await indexer.catch_up()
    write_lake(grown(chain, 5), tmp_path)
    with pytest.raises(LedgerfoldError, match="Give --from 1041"):
        await fill(1044, 1045)


@pytest.mark.parametrize("protocol", [22, 23])
async def test_an_event_that_is_logged_under_another_id_is_never_doubled(indexer, fill, tmp_path, protocol):
    write_lake(chain := grown(Chain(protocol=protocol), 3), tmp_path)
    [event], log = served(chain, 1002, 1002), Log(indexer.database)
    renumbered = msgspec.structs.replace(event, id=event.id[:-1] + "7", type="imported")
    await imported.watch(log, {A: True}, "token")
    await imported.append(log, A, span_of(range(1002, 1003)), [imported.Imported(renumbered, "{}")])
    if protocol == 22:
        with pytest.raises(LedgerfoldError, match="Before protocol 23"):
            await fill(1002, 1003, watch={"all": []})
    else:
        await fill(1002, 1003, watch={"all": []})
    assert [each for each in await indexer.logged() if (each.contract, each.ledger) == (A, 1002)] == [renumbered]


async def test_a_node_that_is_no_archive_says_so(indexer, chain, fill):
    with pytest.raises(LedgerfoldError, match=r"ledgers 1-1030: .* does not reach back"):
        await fill(1, 1030, lake=None)
    assert await indexer.logged() == []


def test_unpacking_stops_at_the_limit():
    packed = zstandard.compress(bytes(2**24))
    assert len(unpack(packed, 2**24)) == 2**24
    with pytest.raises(MalformedLedger, match="more than the limit"):
        unpack(packed, 2**24 - 1)


def test_an_object_that_ends_early_is_corrupt_though_its_first_blocks_unpack():
    data = Random(0).randbytes(2**19)
    packed = zstandard.compress(data)
    assert unpack(packed + packed) == data + data
    with pytest.raises(MalformedLedger, match="cut short"):
        unpack(packed[: 2**18])


async def test_a_factory_is_followed_by_its_children(indexer, fill, tmp_path):
    chain, indexer.projections = Chain(), [nursery()]
    for contract, word, child in [(A, "early", ""), (FACTORY, "a", A), (A, "b", B), (B, "c", "")]:
        say(chain, contract, word, child)
        chain.close()
    write_lake(chain, tmp_path)
    await fill(1001, chain.latest, watch={FACTORY: ["nursery"]})
    assert words(await indexer.rows(Heard)) == ["a", "b", "c"]


@pytest.mark.parametrize("watched", [{A: ["token"]}, {"all": [], A: ["token"]}])
async def test_only_an_operator_lets_a_stopped_tail_pass_a_missing_object(indexer, chain, lake, fill, watched):
    indexer.configure(start_ledger=1001)
    await indexer.watch(watched)
    await indexer.run_until(lambda: gaps(indexer))
    with pytest.raises(LedgerfoldError, match="Give --from 1001"):
        await fill(1015, 1030)
    lake[1010].unlink()
    with pytest.raises(LedgerfoldError, match=lake[1010].name):
        await fill(watch={})
    assert await gaps(indexer) == [(1010, 1030, False)]
    assert (await indexer.logged())[-1].ledger == 1009
    await accept_gaps(indexer.database)
    with pytest.raises(LedgerfoldError, match=lake[1010].name):
        await fill(watch={})
    assert set(await gaps(indexer)) == {(1010, 1010, True)}


async def test_a_missing_object_ahead_of_a_resting_tail_is_left_to_its_node(indexer, chain, fill, tmp_path):
    await indexer.watch({A: []})
    await indexer.catch_up()
    write_lake(grown(chain, 5), tmp_path)[1043].unlink()
    with pytest.raises(LedgerfoldError, match="ledger 1043"):
        await fill(1041, 1045, watch={A: [], B: []})
    await indexer.catch_up()
    assert [each for each in await indexer.logged() if each.contract == A] == served(chain, 1031)
    assert await gaps(indexer) == []


class TestBesideAFactorysWorker:
    @pytest.fixture
    def chain(self):
        """The node keeps the last two events."""
        chain = Chain(retention=10)
        for contract, word, child in [(FACTORY, "a", A), (A, "b", B), (B, "c", "")]:
            say(chain, contract, word, child)
            chain.close()
        chain.close(30)
        say(chain, FACTORY, "d"), say(chain, B, "e"), chain.close()
        return chain

    @pytest.fixture(autouse=True)
    async def factory(self, indexer):
        indexer.projections = [nursery()]
        await indexer.watch({FACTORY: ["nursery"]})

    async def test_old_children_pass_the_hole_as_it_does_and_survive_a_reorg(self, indexer, chain, lake, fill):
        indexer.configure(recover=True)
        indexer.start()
        await indexer.catch_up()
        await fill(1001, 1010, watch={})
        assert [await gaps(indexer, each) for each in (FACTORY, A, B)] == [[(1011, 1024, True)]] * 3
        await indexer.catch_up()
        assert words(await indexer.rows(Heard)) == list("abcde")
        chain.fork(after=chain.latest - 1)
        chain.close(), say(chain, B, "f"), chain.close()

        async def has_recovered():
            return await indexer.is_caught_up() and words(await indexer.rows(Heard)) == list("abcf")

        await indexer.run_until(has_recovered)
        assert (await check_read_model(Log(indexer.database), indexer.projections[0])).outcome == "passed"
        assert (await check_log(indexer.database)).outcome == "passed"
        assert (await read_digest(indexer.database, B, 1003, 1010)).count == 1

    async def test_filling_its_gap_fills_every_generation(self, indexer, lake, fill):
        indexer.configure(start_ledger=1001)
        indexer.start()
        await indexer.run_until(lambda: gaps(indexer, FACTORY))
        await fill(watch={})
        assert [await gaps(indexer, each) for each in (FACTORY, A, B)] == [[]] * 3
        await indexer.catch_up()
        assert words(await indexer.rows(Heard)) == list("abcde")


@needs_shared
async def test_real_ledgers_backfill_to_exactly_their_events(indexer, fill, tmp_path):
    real, layout = SHARED / "data/chain", Layout(MAINNET, 1, 64_000)
    metas = {int(each.name[7:15]): gzip.decompress(each.read_bytes()) for each in real.glob("ledgers/*.xdr.gz")}
    for each in real.glob("ledgers/xdr_lcm*.json"):
        item = json.loads(each.read_text())
        metas[item["sequence"]] = base64.b64decode(item["metadataXdr"])
    objects = {at: zstandard.compress(struct.pack(">III", at, at, 1) + meta) for at, meta in metas.items()}
    objects[53_312_000] = (real / "ledgers/FCD285FF--53312000.xdr.zstd").read_bytes()
    (tmp_path / ".config.json").write_bytes(msgspec.json.encode(layout))
    for ledger, packed in objects.items():
        (path := tmp_path / f"{layout.key(ledger)}.xdr.zst").parent.mkdir(exist_ok=True)
        path.write_bytes(packed)
        await fill(ledger, ledger, watch={"all": []})
    lines = map(json.loads, (real / "events.jsonl").read_text().splitlines())
    expected = msgspec.convert([each for each in lines if each["_how"] == "derived"], list[RawEvent])
    assert (len(expected), await indexer.logged()) == (3833, expected)
