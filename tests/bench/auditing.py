"""Receipts, seals, digests, export and verify."""

import asyncio
import gc
import random
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

import psutil

from ledgerfold.indexer import imported, stored
from ledgerfold.indexer.audit import sealing
from ledgerfold.indexer.audit.digests import read_digest
from ledgerfold.indexer.audit.tampering import check_log
from ledgerfold.indexer.feed import Filter
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import end_of, pack, position_at
from ledgerfold.schema.database import Database
from ledgerfold.schema.migrate import migrate
from ledgerfold.scripts.exports.checking import check_export
from ledgerfold.scripts.exports.writing import export
from tests.bench.rig import fresh_bench

EVENTS, PAGE, TOKEN = 100_000, 10_000, xdr.contract(1)


def transfers(start, per_ledger):
    draw, when = random.Random(start), datetime(2025, 1, 1, tzinfo=UTC)
    name, holders = xdr.symbol("transfer"), [xdr.address(xdr.account(n)) for n in range(200)]
    for n in range(start, start + PAGE):
        ledger, topics = n // per_ledger + 1, (name, *draw.sample(holders, 2))
        position = position_at(ledger, n % per_ledger + 1)
        yield RawEvent(position, ledger, when, draw.randbytes(32).hex(), xdr.i128(n), topics, TOKEN)


def cpu(backends):
    return time.process_time() + sum(sum(each.cpu_times()[:2]) for each in backends)


@contextmanager
def timing(report, backends, what, count=EVENTS, unit="an event"):
    began, used = time.perf_counter(), cpu(backends)
    yield
    each, wall = (cpu(backends) - used) / count * 1e6, (time.perf_counter() - began) / count * 1e6
    report.figure(f"{what}, for {unit}", f"{each:,.2f} and {wall:,.2f}")


async def measure(database, report, folder, per_ledger):
    async with database.connection() as connection:
        await migrate(connection)
        measured = partial(timing, report, [psutil.Process(connection.info.backend_pid)])
    await imported.watch(Log(database), {TOKEN: True}, "token")
    await database.rows("insert into ledgerfold.coverage values (1, %s, %s, 'scanned')", [end_of(0), end_of(10**7)])
    for start in range(0, EVENTS, PAGE):
        encoded = await stored.encode(page := list(transfers(start, per_ledger)), {TOKEN: 1}, 0)
        async with database.transaction() as connection:
            await stored.insert(connection, encoded)
    positions = [pack(event.id) for event in page]
    async with database.connection() as connection, connection.transaction(force_rollback=True):
        with measured("receipts", 100 * PAGE):
            for _ in range(100):
                await stored.insert_receipts(connection, await stored.receipts_for(page, positions, {TOKEN: 1}, 0))
    with measured("sealing"):
        while await sealing.seal_next(database):
            pass
    with measured("verify"):
        assert (await check_log(database)).outcome == "passed"
    for form in ("jsonl", "csv") if per_ledger > 1 else ():
        with measured(f"export as {form}"):
            await export(database, folder / form, form, Filter(TOKEN))
        with measured(f"verify of {form}"):
            assert check_export(folder / form).outcome == "passed"
    # Made-up seals of ten million events. A digest reads the ledgers of only the buckets at its two ends.
    last = 10**7 // per_ledger - 5
    await database.rows(
        f"""insert into ledgerfold.ledger_seals select 1, n, {per_ledger}, sha256(int4send(n))
                from generate_series({last} - 10000, {last}) n on conflict do nothing;
            insert into ledgerfold.ledger_seals select 1, n, {per_ledger}, sha256(int4send(n))
                from generate_series(1, 10000) n on conflict do nothing;
            insert into ledgerfold.bucket_seals select 1, n, {per_ledger} * 10000, sha256(int4send(n))
                from generate_series(0, {last} / 10000) n on conflict do nothing"""
    )
    with measured("digest of ten million", 20, "a request"):
        for _ in range(20):
            await read_digest(database, TOKEN, 2, last)


async def on(conninfo, work):
    async with Database(conninfo, size=1) as database:
        await work(database)


def run(postgres, report, options):
    usual = gc.get_threshold()
    gc.set_threshold(200_000)  # as the commands do
    for per_ledger in (500, 1):
        report.figure(f"Auditing, with {per_ledger} to a ledger", "µs of CPU with Postgres, and by the clock")
        with fresh_bench(postgres) as bench:
            work = partial(measure, report=report, folder=bench.commands.folder, per_ledger=per_ledger)
            asyncio.run(on(bench.commands.variables["DATABASE_URL"], work))
    gc.set_threshold(*usual)
