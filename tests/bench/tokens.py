"""The token workload: the transfers that the peers are given, as SEP-41 events."""

import json
import subprocess
import sys
from statistics import median

from ledgerfold.indexer.simulator import SimulatorProcess, TokenHistory
from tests.bench import rig
from tests.indexing import SHARED

EVENTS, ACCOUNTS = 250_000, 20_000
MEMORY_SIZES = (100_000, 1_000_000)
FLAT = 1.25  # the most that ten times the events may multiply the worker's memory by


def verify(bench, history):
    schema, expected = bench.live_schema("token"), history.expected()
    moved = bench.database.execute(f"select count(*), sum(amount) from {schema}.movements").fetchone()
    nets = dict(bench.database.execute(f"select address, net from {schema}.accounts").fetchall())
    logged = bench.database.execute("select count(*) from ledgerfold.log").fetchone()[0]
    assert (logged, *moved, nets) == (expected.transfers, *expected), "the tables are wrong"


def measure(postgres, events, runs):
    """The medians of catch-up and reindex in events a second, and of peak memory."""
    history, samples = TokenHistory(events, ACCOUNTS), []
    with SimulatorProcess(history.chain) as simulator:
        for _ in range(runs):
            with rig.fresh_bench(postgres) as bench:
                seconds, memory = rig.catch_up(bench, simulator, f"{history.contract}=token", history.last_ledger)
                verify(bench, history)
                samples.append((events / seconds, events / rig.reindex(bench), memory))
                verify(bench, history)
    return [median(column) for column in zip(*samples, strict=True)]


def peers(runs):
    """Events a second by row, or nothing where the peers are not beside the checkout."""
    program = SHARED / "peers/token-peers"
    if not program.exists():
        print("The peers are not beside the checkout, so nothing is compared with them.", file=sys.stderr)
        return {}
    output = subprocess.run([sys.executable, program, "--json", f"--runs={runs}"], stdout=subprocess.PIPE, check=True)
    return {name: row["events_per_s"] for name, row in json.loads(output.stdout)["rows"].items()}


def run(postgres, report, options):
    catch_up, reindex, _ = measure(postgres, EVENTS, options.runs)
    report.figure("Token catch-up", f"{catch_up:,.0f} events/s")
    report.figure("Token reindex, with start-up", f"{reindex:,.0f} events/s")
    if theirs := {} if options.no_peers else peers(options.runs):
        faster = max(theirs["envio cold"], theirs["ponder cold"])
        report.ratio(f"Catch-up to the faster peer's {faster:,}/s", catch_up / faster, at_least=1)
        ponder = theirs["ponder re-index with start-up"]
        report.ratio(f"Reindex to Ponder's {ponder:,}/s", reindex / ponder)
        report.ratio(f"Catch-up to a bare COPY's {theirs['yardstick']:,}/s", catch_up / theirs["yardstick"])
    small, large = (measure(postgres, events, runs=1) for events in MEMORY_SIZES)
    for events, (rate, _, memory) in zip(MEMORY_SIZES, (small, large), strict=True):
        report.figure(f"Worker at {events:,} events", f"{memory:,.0f} MB, {rate:,.0f} events/s")
    report.ratio("Memory at ten times the events", large[2] / small[2], at_most=FLAT)
