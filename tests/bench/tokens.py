"""The token workload: the transfers that the peers are given, as SEP-41 events."""

import json
import subprocess
import sys
from statistics import median

from ledgerfold.indexer.simulator import SimulatorProcess, TokenHistory
from tests.bench import rig
from tests.indexing import SHARED

EVENTS, ACCOUNTS = 250_000, 20_000
CATCH_UP, REINDEX = 2, 3  # the least, as multiples of the faster peer's rate


def verify(bench, history):
    schema, expected = bench.live_schema("token"), history.expected()
    moved = bench.database.execute(f"select count(*), sum(amount) from {schema}.movements").fetchone()
    nets = dict(bench.database.execute(f"select address, net from {schema}.accounts").fetchall())
    logged = bench.database.execute("select count(*) from ledgerfold.log").fetchone()[0]
    assert (logged, *moved, nets) == (expected.transfers, *expected), "the tables are wrong"


def catch_up(bench, simulator, history):
    measured = rig.catch_up(bench, simulator, f"{history.contract}=token", history.last_ledger)
    verify(bench, history)
    return measured


def measure(postgres, runs):
    """The medians of catch-up and reindex in events a second."""
    history, samples = TokenHistory(EVENTS, ACCOUNTS), []
    with SimulatorProcess(history.chain) as simulator:
        for _ in range(runs):
            with rig.fresh_bench(postgres) as bench:
                seconds, _ = catch_up(bench, simulator, history)
                samples.append((EVENTS / seconds, EVENTS / rig.reindex(bench)))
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
    cold, reindex = measure(postgres, options.runs)
    report.figure("Token catch-up", f"{cold:,.0f} events/s")
    report.figure("Token reindex, with start-up", f"{reindex:,.0f} events/s")
    if theirs := {} if options.no_peers else peers(options.runs):
        faster = max(theirs["envio cold"], theirs["ponder cold"])
        report.ratio(f"Catch-up to the faster peer's {faster:,}/s", cold / faster, at_least=CATCH_UP)
        report.ratio(f"Catch-up to Ponder's {theirs['ponder cold']:,}/s", cold / theirs["ponder cold"])
        ponder = theirs["ponder re-index with start-up"]
        report.ratio(f"Reindex to Ponder's {ponder:,}/s", reindex / ponder, at_least=REINDEX)
