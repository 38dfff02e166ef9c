"""The index by symbol and by address, as the feed reads it."""

import random
from datetime import UTC, datetime
from itertools import product

import pytest

from ledgerfold.indexer import feed, postings, stored
from ledgerfold.indexer.contracts import Contracts
from ledgerfold.indexer.coverage import Span
from ledgerfold.indexer.feed import Feed, Filter
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.addresses import to_strkey
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import END, LAST_LEDGER, ORIGIN, position_at
from tests.api.test_plans import Metered
from tests.indexer.helpers import A, B

ANA, BO = xdr.account(1), xdr.account(2)
EVERYTHING = Span(ORIGIN, END)


def event(ledger, transaction, contract, symbol, value):
    position, tx_hash = position_at(ledger, transaction), random.Random(ledger << 20 | transaction).randbytes(32).hex()
    return RawEvent(position, ledger, datetime(2026, 1, 1, tzinfo=UTC), tx_hash, value, (xdr.symbol(symbol),), contract)


async def append(database, events):
    encoded = await stored.encode(events, await Contracts(database).register([A, B]), 0)
    async with database.transaction() as connection:
        await stored.insert(connection, encoded)


async def test_appends_that_overlap_are_paged_in_order_from_any_position(database, monkeypatch):
    monkeypatch.setattr(feed, "WINDOW", 20)
    rng = random.Random(1)
    ledgers = [1, 255, 256, 257, 300, 511, 512, 5000, LAST_LEDGER]
    events = [
        event(ledger, number, rng.choice([A, B]), rng.choice("aaaab"), xdr.address(rng.choice([ANA] * 9 + [BO])))
        for ledger in ledgers
        for number in range(1, rng.choice([3, 400]))
    ]
    of_a, of_b = ([each for each in events if each.contract == contract] for contract in (A, B))
    for some in (of_a[500:], of_b, of_a[:7], of_a[7:500]):
        await append(database, some)
    for contract, symbol, address, descending in product([None, B], [None, "a", "b"], [None, ANA, BO], [False, True]):
        matches = [
            each
            for each in events
            if contract in (None, each.contract) and symbol in (None, each.symbol)
            if not address or each.value == xdr.address(address)
        ]
        for span in (EVERYTHING, *(Span(*sorted(each.id for each in rng.sample(events, 2))) for _ in range(2))):
            expected = [each for each in matches if span.after < each.id <= span.through][:: -1 if descending else 1]
            limit = rng.choice([1, 50, 5000])
            found = await Feed(database).within(span, Filter(contract, symbol, address), limit, descending=descending)
            assert found == expected[:limit]


@pytest.mark.parametrize("head", ["00" * 8, "00000001", "00000002" + "12" * 8, "0000000300000000", "00000004"])
async def test_an_address_of_any_kind_is_found_behind_bytes_that_look_like_one(database, head):
    address = bytes.fromhex(head) + b"\n" * 32
    value = b"\0\0\0\x12" + address
    events = [event(1, 1, A, "a", value), event(1, 2, A, "a", xdr.vec(xdr.u32(0x12), value))]
    await append(database, [*events, event(1, 3, A, "a", xdr.binary(value))])
    assert await Feed(database).within(EVERYTHING, Filter(address=to_strkey(address)), 5, descending=False) == events


async def test_any_page_of_a_log_that_outgrew_its_statistics_reads_only_what_it_serves(database):
    await database.rows("alter table ledgerfold.events set (autovacuum_enabled = off)")
    await database.rows("alter table ledgerfold.postings set (autovacuum_enabled = off)")
    events = [
        event(
            n * postings.BLOCK // 50, 1, *((A, "hot", xdr.address(ANA)) if n % 3000 else (B, "rare", xdr.address(BO)))
        )
        for n in range(1, 30_001)
    ]
    await append(database, events[:1])
    await database.rows("analyze")
    await append(database, events[1:])
    middle = events[len(events) // 2].id
    filters = [Filter(A), Filter(B), Filter(symbol="hot"), Filter(A, "hot", ANA), Filter(B, "rare"), Filter(address=BO)]
    spans = [EVERYTHING, Span(ORIGIN, middle), Span(middle, END)]
    reader = Feed(Metered(database))
    for _ in ("as loaded", "analyzed"):
        for wanted, span, descending in product(filters, spans, [False, True]):
            assert len(await reader.within(span, wanted, 3, descending=descending)) == 3
        assert await reader.within(EVERYTHING, Filter(tx=events[9].tx_hash), 3, descending=False) == [events[9]]
        await database.rows("analyze")
