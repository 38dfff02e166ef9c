"""The backfill workload: the whole command, on a lake of real mainnet ledgers that are renumbered to form a chain."""

import sys
import tempfile
import time
from hashlib import sha256
from pathlib import Path
from statistics import median

import msgspec
import zstandard
from stellar_sdk import xdr

from ledgerfold.indexer.backfill.lake import Layout
from ledgerfold.indexer.simulator import MAINNET
from tests.bench.ledgers import rare_contract
from tests.bench.rig import fresh_bench
from tests.indexer.sdk_ledgers import REAL, real_ledgers

FIRST, LEDGERS, OF_THE_NETWORK = 64_000, 1500, 150


def write(folder, ledgers):
    """The first of these comes once in a hundred."""
    layout, previous = Layout(MAINNET, 1, 64_000), bytes(32)
    (folder / ".config.json").write_bytes(msgspec.json.encode(layout))
    (folder / layout.key(FIRST)).parent.mkdir()
    metas = map(xdr.LedgerCloseMeta.from_xdr_bytes, ledgers)
    entries = [(each.v0 or each.v1 or each.v2).ledger_header for each in metas]
    originals = [each.to_xdr_bytes() for each in entries]
    for number in range(LEDGERS):
        which = 1 + number % (len(ledgers) - 1) if number % 100 else 0
        entry = entries[which]
        entry.header.ledger_seq.uint32, entry.header.previous_ledger_hash.hash = FIRST + number, previous
        entry.hash.hash = previous = sha256(entry.header.to_xdr_bytes()).digest()
        renumbered = ledgers[which].replace(originals[which], entry.to_xdr_bytes(), 1)
        batch = (FIRST + number).to_bytes(4) * 2 + (1).to_bytes(4) + renumbered
        (folder / f"{layout.key(FIRST + number)}.xdr.zst").write_bytes(zstandard.compress(batch))


def timed(postgres, folder, watch, ledgers):
    with fresh_bench(postgres) as bench:
        bench.commands.run("migrate")
        began, span = time.monotonic(), f"--from {FIRST} --to {FIRST + ledgers - 1}".split()
        done = bench.commands.run("backfill", "--watch", watch, "--lake", folder, *span)
        assert done.code == 0, done.stderr
        return time.monotonic() - began


def run(postgres, report, options):
    if not REAL.exists():
        print("The real ledgers are not beside the checkout, so a backfill is not measured.", file=sys.stderr)
        return
    ledgers = real_ledgers()
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), ledgers)
        for name, watch, count in [
            ("1 contract in 1% of them", rare_contract(ledgers), LEDGERS),
            ("whole network", "all", OF_THE_NETWORK),
        ]:
            seconds = median(timed(postgres, folder, watch, count) for _ in range(options.runs))
            report.figure(f"Backfill of {count:,} ledgers, {name}", f"{count / seconds:,.0f} ledgers/s")
