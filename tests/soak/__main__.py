"""Runs many seeds of the simulation, then checks that it can fail. A failure prints the command that repeats it."""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from ledgerfold.schema.embedded import temporary_postgres
from tests.soak.runs import CASTS, failure_of
from tests.soak.sabotage import SABOTAGES

SEEDS = {"threads": 1000, "processes": 25}
SEEDS_TO_CATCH_A_SABOTAGE = 60


def soak(pool, postgres, cast, seeds):
    failures = 0
    for failure in filter(None, pool.map(partial(failure_of, postgres, cast, quiet=len(seeds) > 1), seeds)):
        print(failure, flush=True)
        failures += 1
    print(f"In {cast}: {len(seeds) - failures} passed, {failures} failed", flush=True)
    return not failures


def catch(pool, postgres, sabotage):
    seeds = range(SEEDS_TO_CATCH_A_SABOTAGE)
    failures = pool.map(partial(failure_of, postgres, "threads", sabotage=sabotage, quiet=True), seeds)
    caught = next((f"by seed {seed}" for seed, failure in zip(seeds, failures, strict=True) if failure), None)
    print(f"Without the {sabotage}: {f'caught {caught}' if caught else 'NOT CAUGHT'}", flush=True)
    return bool(caught)


def main():
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--only", choices=[*CASTS, *SABOTAGES], help="one way of running, or one sabotage")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, help="how many; by default 1,000 in threads and 25 in processes")
    parser.add_argument("--jobs", type=int, default=4, help="seeds to run side by side")
    options, well = parser.parse_args(), True
    with temporary_postgres() as postgres:
        for name in [options.only] if options.only else [*CASTS, *SABOTAGES]:
            with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
                if name in CASTS:
                    well &= soak(
                        pool, postgres, name, range(options.first, options.first + (options.seeds or SEEDS[name]))
                    )
                else:
                    well &= catch(pool, postgres, name)
                pool.shutdown(cancel_futures=True)
    return int(not well)


if __name__ == "__main__":
    sys.exit(main())
