"""Times the installed commands, as real processes, against the simulator. Exits 1 if a target is missed."""

import argparse
import math
import sys

from ledgerfold.schema.embedded import temporary_postgres
from tests.bench import (
    auditing,
    backfill,
    console,
    dao,
    ledgers,
    mainnet,
    reads,
    risk,
    scale,
    startup,
    streams,
    sweep,
    tokens,
)

WORKLOADS = {
    "token": tokens.run,
    "dao": dao.run,
    "scale": scale.run,
    "reads": reads.run,
    "mainnet": mainnet.run,
    "streams": streams.run,
    "risk": risk.run,
    "ledgers": ledgers.run,
    "backfill": backfill.run,
    "console": console.run,
    "startup": startup.run,
    "auditing": auditing.run,
    "sweep": sweep.run,
}


class Report:
    def __init__(self):
        self.missed = False

    def figure(self, name, value):
        print(f"{name:52}{value}", flush=True)

    def ratio(self, name, value, at_least=0, at_most=math.inf):
        met = at_least <= value <= at_most
        target = f"at least {at_least}" if at_least else f"at most {at_most}" if at_most < math.inf else None
        self.figure(name, f"{value:.2f}" + (f"  ({target}: {'met' if met else 'MISSED'})" if target else ""))
        self.missed |= not met


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS, help="one workload")
    parser.add_argument("--runs", type=int, default=3, help="how many runs each median is taken over")
    parser.add_argument("--no-peers", action="store_true", help="leave out the other indexers")
    options, report = parser.parse_args(), Report()
    with temporary_postgres() as postgres:
        for name in [options.only] if options.only else WORKLOADS:
            WORKLOADS[name](postgres, report, options)
    return int(report.missed)


if __name__ == "__main__":
    sys.exit(main())
