import re
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import pytest

from ledgerfold.indexer import imported, stored
from ledgerfold.indexer.audit import digests, sealing
from ledgerfold.indexer.audit.digests import NotCovered, NotSealed, Tampered, read_digest
from ledgerfold.indexer.audit.hashing import Digester, line_of
from ledgerfold.indexer.audit.tampering import check_log
from ledgerfold.indexer.coverage import Span
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.recovery import Recovery, recover
from ledgerfold.indexer.simulator import Chain
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import end_of, ledger_of, pack, position_at
from tests.api.serving import serving
from tests.indexer.helpers import A, B, emit, index

MANUAL = Path(__file__).parents[2] / "docs" / "auditing.md"
WHEN = datetime(2025, 1, 1, tzinfo=UTC)


@pytest.fixture
def chain():
    return Chain(first_ledger=9_995)


@pytest.fixture(autouse=True)
def sealed_only_when_asked(monkeypatch):
    monkeypatch.setattr(sealing, "_EVERY", 3600)


@pytest.fixture
async def ids(indexer, chain):
    """Of two contracts, across the end of a bucket, in pages that end inside ledgers."""
    emit(chain, A, B, each=2, ledgers=12)
    indexer.configure(page_limit=7)
    return await index(indexer, A, B)


async def seal(database):
    while await sealing.seal_next(database):
        pass


async def tamper(database, change, position=None):
    await database.rows("alter table ledgerfold.events disable trigger append_only")
    await database.rows(change, position and [pack(position)])


async def assert_digest_is_right(indexer, first=None, last=None, contract=A):
    """Both before and after sealing."""
    for _ in range(2):
        found, expected = await read_digest(indexer.database, contract, first, last), Digester()
        for event in await indexer.logged():
            if event.contract == contract and found.from_ledger <= event.ledger <= found.to_ledger:
                expected.add(event.ledger, line_of(event))
        assert (found.count, found.digest) == (expected.count, expected.digest())
        assert (await check_log(indexer.database)).outcome == "passed"
        await seal(indexer.database)
    return found.count


async def bring(database, after, through, ledgers):
    log = Log(database)
    await imported.watch(log, {A: False}, "token")
    events = [RawEvent(position_at(n, 1), n, WHEN, "ab" * 32, b"v", (b"t",), A, "imported") for n in ledgers]
    await imported.append(log, A, Span(end_of(after), end_of(through)), [imported.Imported(e, "{}") for e in events])


async def test_the_documented_lines_give_the_served_digest(ids, database, database_url):
    [code] = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    exec(code, auditor := {})
    assert len(code.splitlines()) <= 20
    async with serving(database_url) as api:
        await api.until_migrated()
        items = await api.everything("/api/v1/events", contract=A)
        served = await api.json("/api/v1/digest", contract=A)
        assert (served["count"], served["digest"]) == (24, auditor["digest"](items))
        await seal(database)
        part = await api.json("/api/v1/digest", contract=A, fromLedger=9_998, toLedger=10_001)
        assert part["digest"] == auditor["digest"](each for each in items if 9_998 <= each["ledger"] <= 10_001)
        for query, status in ("", 400), (f"contract={A}&fromLedger=0", 400), (f"contract={A}&toLedger=20000", 409):
            assert (await api.refusal(f"/api/v1/digest?{query}"))[0] == status


def test_a_receipt_hashes_the_same_bytes_in_every_release():
    event = RawEvent(position_at(1), 1, WHEN, "AB" * 32, b"v", (b"t",), "C")
    fields = b"\xbe" + event.id.encode(), b"\xd6\xff\x67\x74\x85\x80", b"\xa1C", b"\xc4\x20" + b"\xab" * 32
    packed = b"\x91\x98" + b"".join(fields) + b"\x00\xc3\x91\xc4\x01t\xc4\x01v"
    assert stored.receipt_hash([event]) == sha256(packed).digest()


async def test_watching_all_after_one_contract_leaves_digests_right(indexer, chain):
    emit(chain, A, B, each=2, ledgers=8)
    await index(indexer, A)
    assert await assert_digest_is_right(indexer) == 16
    emit(chain, A, B)
    await index(indexer, "all")
    assert [await assert_digest_is_right(indexer, contract=each) for each in (A, B)] == [17, 17]


async def test_a_recovery_inside_a_ledger_unseals_what_it_orphans(indexer, database, ids):
    await seal(database)
    await database.rows("insert into ledgerfold.halts (ledger, detail) values (1, 'reorg')")
    await recover(database, Recovery(0, ids[8], 0, 0, None))
    assert await assert_digest_is_right(indexer) == 4
    await indexer.catch_up()
    assert await assert_digest_is_right(indexer) == 24


async def test_a_gap_is_refused_until_older_events_fill_a_sealed_bucket(indexer, database):
    await bring(database, 0, 12_000, [5, 9_999, 10_000])
    await bring(database, 13_000, 45_000, [19_999, 20_000, 41_000])
    await imported.bridge(Log(database), A)
    assert await assert_digest_is_right(indexer, 13_001) == 3
    with pytest.raises(NotCovered, match="gaps at 12001-13000"):
        await read_digest(database, A)
    await bring(database, 12_000, 13_000, [12_500])
    assert await assert_digest_is_right(indexer) == 7
    assert await assert_digest_is_right(indexer, 10_000, 19_998) == 2


async def test_a_request_hashes_only_so_much_itself(database, ids, monkeypatch):
    monkeypatch.setattr(digests, "MOST_UNSEALED_EVENTS", 10)
    with pytest.raises(NotSealed):
        await read_digest(database, A)
    await seal(database)
    assert (await read_digest(database, A)).count == 24


async def test_a_worker_seals_by_itself(indexer, database, ids, monkeypatch):
    async def all_sealed():
        return not await database.rows("table ledgerfold.unsealed")

    monkeypatch.setattr(sealing, "_EVERY", 0.01)
    await indexer.run_until(all_sealed)
    assert await database.rows("select sum(events) from ledgerfold.ledger_seals") == [(48,)]


async def test_each_kind_of_tampering_names_its_event(database, ids):
    await seal(database)
    await database.rows("create table kept as table ledgerfold.events")
    columns = "value = 'x'", "topics = 'x'", "symbol = 'x'", "contract = 0", "successful = false", "closed_at = now()"
    changes = [f"update ledgerfold.events set {each}" for each in columns] + ["delete from ledgerfold.events"]
    for change in changes:
        await tamper(database, f"{change} where position = %s", ids[9])
        verdict = await check_log(database)
        assert (verdict.outcome, verdict.detail.partition(" was")[0]) == ("differs", f"Event {ids[9]}"), change
        await tamper(database, "delete from ledgerfold.events; insert into ledgerfold.events table kept")
    forged = position_at(ledger_of(ids[9]), 77)
    await tamper(database, "update kept set position = %s", forged)
    await tamper(database, "insert into ledgerfold.events table kept limit 1")
    assert (await check_log(database)).detail == f"Event {forged} is in the log, and no append wrote it."


async def test_sealing_never_blesses_a_changed_event(database, ids):
    await tamper(database, "update ledgerfold.events set value = 'x' where position = %s", ids[-3])
    for _ in range(2):
        assert f"to {ids[-1]} was changed" in (await check_log(database)).detail
        with pytest.raises(Tampered):
            await read_digest(database, A)
        await seal(database)
    assert (await read_digest(database, A, last=9_999)).count > 0


@pytest.mark.parametrize(
    "change",
    [
        "update ledgerfold.ledger_seals set hash = 'x' where ledger = 10001",
        "delete from ledgerfold.ledger_seals where ledger = 10001",
        "insert into ledgerfold.ledger_seals values (1, 15000, 1, 'x')",
        "update ledgerfold.bucket_seals set hash = 'x'",
    ],
)
async def test_a_changed_seal_is_found(database, ids, change):
    await seal(database)
    await database.rows(change)
    assert (await check_log(database)).detail.startswith("The stored digest of C")
