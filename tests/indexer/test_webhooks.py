import asyncio
import base64
import json
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

import pytest
import standardwebhooks
from aiohttp import web

from ledgerfold.api.items import item_of
from ledgerfold.indexer.deliveries import Cursor
from ledgerfold.indexer.feed import Filter
from ledgerfold.indexer.sender import Webhook, send_to
from ledgerfold.indexer.simulator import write_lake
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.position import ORIGIN, end_of
from ledgerfold.readmodel.announcing import read_whole_through
from ledgerfold.readmodel.status import read_status
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.signals import Signals
from ledgerfold.schema.tasks import background
from ledgerfold.scripts.backfilling import backfill
from ledgerfold.scripts.settings import Settings
from ledgerfold.scripts.webhooks import configured_webhooks
from tests.api.serving import ANA, CY, OTHER, TOKEN, serving, transfer
from tests.indexing import until
from tests.processes import Commands
from tests.readmodel.nursery import FACTORY, nursery, say

KEY, NEXT_KEY = b"k" * 32, b"n" * 24
SECRET, NEXT_SECRET = (f"whsec_{base64.b64encode(key).decode()}" for key in (KEY, NEXT_KEY))


class Receiver:
    """Checks each message with the reference library. `/hidden-path` never answers."""

    def __init__(self):
        self.attempts, self.taken, self.refusals, self.paths = [], [], [], set()

    async def handle(self, request):
        self.paths.add(request.path)
        if request.path == "/hidden-path":
            await asyncio.Event().wait()
        message = standardwebhooks.Webhook(SECRET).verify(await request.read(), dict(request.headers))
        self.attempts.append(request.headers["webhook-id"])
        if self.refusals:
            return web.Response(status=self.refusals.pop(0), headers={"location": "/elsewhere"})
        self.taken.append(message["data"])
        return web.Response(status=204)

    def webhook(self, name="hook", path="/", **options):
        return Webhook(name, Endpoint(self.url + path), (NEXT_KEY, KEY), first_backoff=0.01, **options)

    async def ids(self, count):
        await until(lambda: len(self.taken) >= count)
        return [item["id"] for item in self.taken]


@pytest.fixture
async def receiver():
    receiver = Receiver()
    runner = web.ServerRunner(web.Server(receiver.handle, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    receiver.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield receiver
    await runner.cleanup()


@pytest.fixture
async def indexing(indexer):
    await indexer.watch({TOKEN: ["token"]})
    indexer.start()
    return indexer


@asynccontextmanager
async def sending(database, *webhooks, projections=()):
    horizon = partial(read_whole_through, database, projections)
    async with Signals(database) as signals, background(send_to(webhooks, item_of, horizon, database, signals)):
        yield


def grow(chain, ledgers, **options):
    for _ in range(ledgers):
        transfer(chain, **options)
        chain.close()
    return [event["id"] for event in chain.events[-ledgers:]]


async def status_when(database, holds):
    async def found():
        return next(filter(holds, (await read_status(database)).webhooks), None)

    return await until(found)


async def test_two_workers_send_the_matching_items_once_and_in_order(chain, database, database_url, indexing, receiver):
    grow(chain, 2), grow(chain, 120, recipient=CY), grow(chain, 2)
    webhook = receiver.webhook(wanted=Filter(TOKEN, "transfer", CY), from_ledger=1)
    async with sending(database, webhook), sending(database, webhook), serving(database_url) as api:
        await status_when(database, lambda each: (each.to_ledger, each.lag) == (chain.latest, 0))
        assert receiver.taken == await api.everything("/api/v1/events", address=CY)
        assert len(receiver.taken) == 120
        assert await api.metric("webhook_lag_ledgers", webhook="hook") == 0


async def test_a_new_webhook_starts_now_and_neither_a_restart_nor_a_rebuild_repeats(
    chain, database, indexing, receiver
):
    grow(chain, 3)
    await indexing.catch_up()
    async with sending(database, receiver.webhook()):
        await status_when(database, lambda each: each.to_ledger)
        first = grow(chain, 2)
        await status_when(database, lambda each: each.to_ledger == chain.latest)
    async with sending(database):  # dropped for a while
        await until(lambda: no_webhooks(database))
        second = grow(chain, 2)
        await indexing.reindex()
    async with sending(database, receiver.webhook(from_ledger=1)):
        assert await receiver.ids(4) == first + second


async def no_webhooks(database):
    return not (await read_status(database)).webhooks


async def test_a_refusal_or_a_redirect_is_retried_under_the_same_id(chain, database, indexing, receiver):
    receiver.refusals, ids = [500, 307, 410], grow(chain, 2)
    async with sending(database, receiver.webhook(from_ledger=1)):
        assert await receiver.ids(2) == ids
        await status_when(database, lambda each: each.error is None)
    assert receiver.attempts == [f"hook_{ids[0]}_0"] * 4 + [f"hook_{ids[1]}_0"]
    assert receiver.paths == {"/"}


async def test_a_silent_receiver_holds_up_nothing_and_its_url_is_not_shown(chain, database, indexing, receiver):
    ids, silent = grow(chain, 3), receiver.webhook("silent", "/hidden-path", from_ledger=chain.first_ledger)
    async with sending(database, silent, replace(silent, name="slow", patience=0.05), receiver.webhook(from_ledger=1)):
        assert await receiver.ids(3) == ids
        await indexing.catch_up()
        failing = await status_when(database, lambda each: each.error)
    assert (failing.name, failing.error) == ("slow", "The webhook did not answer within 0.05 s.")
    assert failing.lag >= 3
    assert "hidden-path" not in str([await database.rows("table ledgerfold.webhooks"), silent])


async def test_after_a_reorg_the_new_chains_events_are_sent_under_new_ids(chain, database, indexer, receiver):
    indexer.configure(recover=True)
    await indexer.watch({TOKEN: []})
    indexer.start()
    old = grow(chain, 4)
    async with sending(database, receiver.webhook(from_ledger=1)):
        await receiver.ids(4)
        chain.fork(after=chain.latest - 2)
        new = grow(chain, 3, amount=9)
        assert await receiver.ids(7) == old + new
    assert old[2:] == new[:2]
    assert len(set(receiver.attempts)) == 7


async def test_a_childs_first_events_are_sent_though_they_are_logged_late(chain, database, indexer, receiver):
    await indexer.watch({FACTORY: ["nursery"]})
    say(chain, OTHER, "constructed"), say(chain, FACTORY, "new", OTHER), chain.close()
    say(chain, OTHER, "traded"), say(chain, FACTORY, "later"), chain.close()
    await indexer.catch_up()  # the log alone, so the child is not known yet
    indexer.projections = [nursery()]
    async with sending(database, receiver.webhook(from_ledger=1), projections=indexer.projections):
        await status_when(database, lambda each: each.to_ledger is not None)
        indexer.start()
        await status_when(database, lambda each: each.to_ledger == chain.latest)
    assert [item["topics"][1] for item in receiver.taken] == ["constructed", "new", "traded", "later"]


async def test_a_backfill_sends_no_history_and_all_of_a_gap_that_stopped_the_tail(
    chain, database, indexer, receiver, tmp_path
):
    async def fill(ledgers=None):
        write_lake(chain, tmp_path)
        await backfill(database, Settings(soroban_rpc_url=receiver.url), str(tmp_path), ledgers, {}, {}, [])

    chain.retention, _ = 5, grow(chain, 10)
    await indexer.watch({TOKEN: []})
    await indexer.catch_up()
    async with sending(database, receiver.webhook(from_ledger=1)):
        await receiver.ids(5)
        await fill(range(chain.first_ledger, chain.latest))
        grow(chain, 10)
        await indexer.run_until(lambda: database.rows("select 1 from ledgerfold.coverage where kind = 'gap'"))
        await fill()
        await status_when(database, lambda each: each.to_ledger == chain.latest)
    assert len(await indexer.logged()) == 20
    assert await receiver.ids(15) == [event["id"] for event in chain.events[5:]]


def test_a_reorg_rewinds_no_further_than_the_start_unless_the_chain_was_reset():
    cursor = Cursor(end_of(10), end_of(20), epoch=1)
    assert cursor.after_reorgs({1: end_of(12)}) == cursor
    assert cursor.after_reorgs({2: end_of(15), 3: end_of(30)}) == Cursor(end_of(10), end_of(15), 3)
    assert cursor.after_reorgs({2: end_of(5)}) == Cursor(end_of(10), end_of(10), 2)
    assert cursor.after_reorgs({2: ORIGIN}) == Cursor(ORIGIN, ORIGIN, 2)


ENTRY = '[[webhooks]]\nname = "hook"\nurl_env = "HOOK_URL"\nsecret_env = "HOOK_SECRET"\n'


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def configure(entries, secret=SECRET):
        monkeypatch.chdir(tmp_path)
        (tmp_path / "ledgerfold.toml").write_text(entries)
        (tmp_path / ".env").write_text(f'HOOK_URL=http://127.0.0.1:1/hidden\nHOOK_SECRET="{secret}"')
        return configured_webhooks()

    return configure


def test_an_entry_takes_the_feeds_filters_and_several_secrets(configure):
    [webhook] = configure(f'{ENTRY}contract = " {TOKEN.lower()}"\naddress = "{ANA}"', f"{SECRET} {NEXT_SECRET}")
    assert (webhook.wanted, webhook.keys) == (Filter(TOKEN, address=ANA), (KEY, NEXT_KEY))


@pytest.mark.parametrize(
    ("entries", "secret", "message"),
    [
        (ENTRY + 'symbl = "mint"', SECRET, "nearest known one is 'symbol'"),
        (ENTRY + 'contract = "C1"', SECRET, "contract of .* entry 1 .* Expected a contract id"),
        (ENTRY + 'url = "http://127.0.0.1:1/hidden"', SECRET, "either a url or a url_env"),
        (ENTRY.replace("HOOK_SECRET", "whsec_hidden"), SECRET, "the name of an environment variable"),
        (ENTRY * 2, SECRET, "repeats the name"),
        (ENTRY, "", "HOOK_SECRET is not set"),
        (ENTRY, "whsec_hiddenAA", "HOOK_SECRET is malformed"),
        ("webhooks = [1]", SECRET, "not a list"),
    ],
)
def test_a_mistake_in_an_entry_is_named_without_its_secrets(configure, entries, secret, message):
    with pytest.raises(LedgerfoldError, match=message) as refusal:
        configure(entries, secret)
    assert "hidden" not in str(refusal.value)


async def test_run_sends_what_its_file_asks_for_and_status_shows_a_failure(chain, node, database_url, receiver):
    ids = grow(chain, 2)
    variables = {"HOOK_URL": f"{receiver.url}/token-in-path", "HOOK_SECRET": SECRET}
    with Commands(DATABASE_URL=database_url, SOROBAN_RPC_URL=node.url, **variables) as ledgerfold:
        (ledgerfold.folder / "ledgerfold.toml").write_text(f'watch = ["{TOKEN}"]\n{ENTRY}from_ledger = 1')
        running = ledgerfold.start("run")
        assert await receiver.ids(2) == ids
        receiver.refusals = [503] * 100
        grow(chain, 1)
        await until(lambda: "HTTP 503" in json.dumps(ledgerfold.get("/api/v1/status")))
        report = (await asyncio.to_thread(ledgerfold.run, "status")).stdout
        assert running.stop() == 0
        assert "The webhook hook is failing. The webhook answered HTTP 503." in report
        assert not any(secret in report + running.stderr for secret in ("token-in-path", SECRET))
