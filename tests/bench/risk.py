"""The risk workload: a year of five-minute observations of four markets, scored again under both methodologies."""

import asyncio
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice
from statistics import median

from msgspec.structs import replace

from ledgerfold.indexer.markets import observations
from ledgerfold.readmodel.risk.scoring import METHODOLOGIES
from ledgerfold.schema.database import Database
from ledgerfold.schema.migrate import migrate
from tests.bench import rig
from tests.risk.logged import TARGETS, observed, scored

CADENCE, START = timedelta(minutes=5), datetime(2026, 1, 1, tzinfo=UTC)
OBSERVATIONS = timedelta(days=365) // CADENCE * len(TARGETS)
SECONDS = 60  # the most

# The log repeats these states, so that it is quick to write. The fold remembers none, and scores every observation.
STATES = [(market, seed) for seed in range(250) for market in TARGETS]


async def fill(conninfo):
    repeated = enumerate(islice(cycle([observed(*each) for each in STATES]), OBSERVATIONS))
    year = (replace(each, run_at=START + n // len(TARGETS) * CADENCE) for n, each in repeated)
    async with Database(conninfo) as database:
        async with database.connection() as connection:
            await migrate(connection)
        async with database.transaction() as connection:
            await observations.append(connection, *year)


def verify(bench):
    """Every row has the numbers that its state is given when it is scored alone."""
    schema = bench.live_schema("risk")
    found = bench.database.execute(
        f"""select (observation - 1) % {len(STATES)}, methodology, market, safety_score,
                collateral_safety, oracle_safety, admin_key_safety, liquidity_safety, utilization_safety, count(*)
            from {schema}.scores group by 1, 2, 3, 4, 5, 6, 7, 8, 9 order by 1, 2"""
    ).fetchall()
    expected = [
        (n, version, market, score.safety_score, *score.values, len(range(n, OBSERVATIONS, len(STATES))))
        for n, (market, seed) in enumerate(STATES)
        for version in METHODOLOGIES
        for score in [scored(market, seed, version)]
    ]
    [(runs,)] = bench.database.execute(f"select count(*) from {schema}.runs where error is null")
    assert (runs, found) == (OBSERVATIONS, expected), "the tables are wrong"


def run(postgres, report, options):
    samples = []
    with rig.fresh_bench(postgres) as bench:
        asyncio.run(fill(bench.commands.variables["DATABASE_URL"]))
        for _ in range(options.runs):
            samples.append(rig.reindex(bench, "risk"))
            verify(bench)
    report.figure("Risk reindex, with start-up", f"{OBSERVATIONS / median(samples):,.0f} observations/s")
    report.ratio(f"Seconds to score {OBSERVATIONS:,} observations again", median(samples), at_most=SECONDS)
