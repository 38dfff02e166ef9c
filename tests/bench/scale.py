"""Whether a worker's memory and its cost for each event stay flat as the log and the tables grow."""

from statistics import median

from ledgerfold.indexer.simulator import SimulatorProcess, TokenHistory
from tests.bench import rig, tokens

MOST_MEMORY = 300  # MB
FLAT_MEMORY, FLAT_COST = 1.25, 1.3  # the most that ten times the events may multiply each by


def measure(postgres, report, events, accounts=tokens.ACCOUNTS, runs=1):
    """Seconds for each event, and peak memory."""
    history, samples = TokenHistory(events, accounts), []
    with SimulatorProcess(history.chain) as simulator:
        for _ in range(runs):
            with rig.fresh_bench(postgres) as bench:
                samples.append(tokens.catch_up(bench, simulator, history))
    seconds, memory = map(median, zip(*samples, strict=True))
    name = f"MB at {events:,} events, {accounts:,} accounts ({events / seconds:,.0f}/s)"
    report.ratio(name, memory, at_most=MOST_MEMORY)
    return seconds / events, memory


def run(postgres, report, options):
    (_, small), (_, large) = (measure(postgres, report, events) for events in (100_000, 1_000_000))
    report.ratio("Memory at ten times the events", large / small, at_most=FLAT_MEMORY)
    measure(postgres, report, 1_000_000, accounts=1_000_000)
    (short, _), (long, _) = (measure(postgres, report, n, runs=options.runs) for n in (250_000, 2_500_000))
    report.ratio("Cost of an event at ten times the events", long / short, at_most=FLAT_COST)
