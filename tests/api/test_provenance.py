from datetime import timedelta
from uuid import UUID

import msgspec
import pytest

from ledgerfold.indexer import imported
from ledgerfold.indexer.audit import provenance
from ledgerfold.indexer.coverage import ALL, Span
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.recovery import Recovery, recover
from ledgerfold.indexer.stellar.pager import Pager
from ledgerfold.indexer.stellar.position import ORIGIN, end_of
from ledgerfold.indexer.stellar.rpc import Rpc
from ledgerfold.indexer.watchlist import Stream
from tests.api.archived import ADMIN, ARCHIVE, NOON, archive
from tests.api.serving import OTHER, TOKEN, transfer
from tests.api.test_plans import Metered


@pytest.fixture
async def poll(indexer, database, chain):
    """Appends one page of a stream, archives nothing, and gives the hash of the reply."""
    await indexer.watch({TOKEN: [], OTHER: [], ALL: []})
    log, start = Log(database), end_of(chain.latest)
    async with Rpc(indexer.endpoint) as rpc:

        async def poll(contract, omit=None):
            stream = Stream(await indexer.coverage(), [contract])
            page = await Pager(rpc).page(stream.filter, stream.cursor or start)
            page.events = [event for event in page.events if event.id != omit]
            await log.append(stream, await log.prepare(stream, page), "node")
            return page.reply.hash.hex()

        yield poll


async def origin(api, event, **params):
    return await api.json(f"/api/v1/events/{event}/provenance", **params)


async def hashes(api, *events, **params):
    return [(await origin(api, each, **params))["bodyHash"] for each in events]


def ledger_of_transfers(chain, *contracts):
    events = [transfer(chain, contract=each) for each in contracts]
    chain.close()
    return events


async def test_of_overlapping_pages_the_one_that_logged_the_event_is_named(auditor, chain, poll):
    events = ledger_of_transfers(chain, TOKEN, OTHER)
    first = await poll(TOKEN)  # it spans the other contract's event too
    events += ledger_of_transfers(chain, TOKEN, OTHER)
    second = await poll(ALL)
    events += ledger_of_transfers(chain, TOKEN, OTHER)
    third, fourth = await poll(OTHER), await poll(ALL)
    assert len({first, second, third, fourth}) == 4
    assert await hashes(auditor, *events) == [first, second, second, second, fourth, third]


async def test_a_page_that_spans_an_event_and_lacked_it_is_not_named(auditor, chain, poll):
    events = ledger_of_transfers(chain, TOKEN, TOKEN, TOKEN, OTHER)
    first, second = await poll(TOKEN, omit=events[1]), await poll(ALL)
    assert await hashes(auditor, *events) == [first, second, first, second] != [first] * 4


async def test_an_id_that_a_reorg_reused_leads_to_the_reply_of_its_own_epoch(auditor, chain, poll, database):
    [kept], fork = ledger_of_transfers(chain, TOKEN), chain.latest
    reused, lost = ledger_of_transfers(chain, TOKEN, TOKEN)
    old = await poll(TOKEN)
    chain.fork(fork)
    await database.rows("insert into ledgerfold.halts (ledger, detail) values (%s, 'forked')", [fork])
    await recover(database, Recovery(0, end_of(fork), 2, 0, None))
    assert ledger_of_transfers(chain, TOKEN) == [reused]
    new = await poll(TOKEN)
    assert await hashes(auditor, kept, reused) == [old, new] != [old, old]
    assert (await auditor.get(f"/api/v1/events/{lost}/provenance")).status_code == 404
    assert await hashes(auditor, reused, lost, orphaned=True) == [old, old]


async def test_an_imported_event_has_no_reply_even_under_a_later_page(auditor, chain, poll, indexer, database):
    start = end_of(chain.latest)
    [id] = ledger_of_transfers(chain, TOKEN)
    async with Rpc(indexer.endpoint) as rpc:
        [event] = (await Pager(rpc).page([TOKEN], start)).events
    batch = [imported.Imported(msgspec.structs.replace(event, type="imported"), "{}")]
    await imported.append(Log(database), TOKEN, Span(start, end_of(chain.latest)), batch)
    await poll(ALL)
    found = await origin(auditor, id)
    assert (found["bodyStatus"], found["responseId"], found["bodyHash"]) == ("imported", None, None)


async def test_the_hash_outlives_the_body_and_the_answer_says_what_became_of_it(
    auditor, chain, poll, database, monkeypatch
):
    [event] = ledger_of_transfers(chain, TOKEN)
    hash = await poll(TOKEN)

    async def status():
        found = await origin(auditor, event)
        assert found["bodyHash"] == hash
        return found["bodyStatus"]

    monkeypatch.setattr(provenance, "PENDING_FOR", timedelta(hours=1))
    assert await status() == "pending"
    monkeypatch.setattr(provenance, "PENDING_FOR", timedelta())
    assert await status() == "dropped"
    await archive(database, id=UUID((await origin(auditor, event))["responseId"]), expires_at=NOON)
    await archive(database, expires_at=NOON)
    assert await status() == "kept"
    await database.rows("update ledgerfold.responses set body_redacted = true")
    assert await status() == "redacted"
    await auditor.post(f"{ARCHIVE}/prune", headers=ADMIN)
    assert (await status(), (await origin(auditor, event))["expiresAt"]) == ("expired", "2020-05-01T12:00:00Z")
    assert await database.rows("select count(*) from ledgerfold.expired_replies") == [(1,)]


async def test_an_unknown_id_is_404_and_a_malformed_one_400(auditor):
    for id, status in [(ORIGIN, 404), ("12", 400), ("9" * 19 + "-" + "9" * 10, 400)]:
        assert (await auditor.get(f"/api/v1/events/{id}/provenance")).status_code == status


async def test_the_look_up_does_not_walk_the_pages(chain, poll, database):
    more_pages = """
        with pages as (
            insert into ledgerfold.pages (epoch, after, through, contracts, source, reply_id, reply_hash)
            select 0, '', '', array(select id from ledgerfold.contracts), '', gen_random_uuid(), ''
            from generate_series(1, 10000) returning id, contracts)
        insert into ledgerfold.receipts (page, epoch, ledgers, contracts, hash, positions)
        select id, 0, int8range(2000 + id, 2001 + id), contracts, '', '' from pages"""
    await database.rows(more_pages)
    [event] = ledger_of_transfers(chain, TOKEN)
    hash = await poll(TOKEN)
    for _ in ("as loaded", "analyzed"):
        assert (await provenance.provenance(Metered(database), event)).body_hash == hash
        await database.rows("analyze ledgerfold.pages, ledgerfold.receipts")
