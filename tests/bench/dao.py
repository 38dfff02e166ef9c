"""The DAO workload: votes, loans, stakes and interest, checked against the model that made them."""

import time
from contextlib import contextmanager
from statistics import median
from typing import NamedTuple

from psycopg.sql import SQL, Identifier

from ledgerfold.indexer.simulator import SimulatorProcess
from ledgerfold.indexer.simulator.dao import DaoHistory
from ledgerfold.readmodel import builds
from ledgerfold.schema.embedded import temporary_postgres
from tests.bench import rig, routes
from tests.dao.comparing import assert_agrees
from tests.dao.folding import Stored

EVENTS, MEMBERS = 250_000, 2_000
CATCH_UP, REINDEX = 0.15, 0.2  # the least, as a share of a bare COPY's rate
LOG_BYTES = 415  # the most for each event
FLAT = 2  # the most that ten times the events may multiply a route's latency by


class Sample(NamedTuple):
    """Rates are in events a second."""

    catch_up: float
    reindex: float
    bare_copy: float
    log_bytes: float


def verify(bench, contract):
    def read(row_type):
        table = Identifier(bench.live_schema("dao"), row_type.__table__.name)
        query = SQL("select {} from {}").format(builds.names(row_type.__struct_fields__), table)
        return [row_type.from_values(values).untraced() for values in bench.database.execute(query)]

    counts = "select (select count(*) from ledgerfold.log), (select count(*) from ledgerfold.quarantine)"
    assert bench.database.execute(counts).fetchone() == (contract.published.total(), 0)
    assert_agrees(Stored({row_type: read(row_type) for row_type in Stored.row_types}), contract)


def bare_copy(bench, chain):
    """Seconds to copy the same events, already written out as text, into a table with one index."""
    text = "".join(f"{e['id']}\t{e['txHash']}\t{','.join(e['topic'])}\t{e['value']}\n" for e in chain.events).encode()
    bench.database.execute('create table bare (id text collate "C" primary key, tx text, topic text, value text)')
    began = time.perf_counter()
    with bench.database.cursor().copy("copy bare from stdin") as copy:
        copy.write(text)
    return time.perf_counter() - began


def log_bytes(bench):
    query = """select sum(pg_total_relation_size(name))::bigint
               from unnest('{ledgerfold.events,ledgerfold.postings,ledgerfold.pages}'::regclass[]) name"""
    return bench.database.execute(query).fetchone()[0]


def sample(bench, simulator, history, contract):
    events = contract.published.total()
    catch_up, _ = rig.catch_up(bench, simulator, f"{history.contract}=dao", history.last_ledger)
    verify(bench, contract)
    timings = (catch_up, rig.reindex(bench), bare_copy(bench, contract.chain))
    verify(bench, contract)
    return Sample(*(events / seconds for seconds in timings), log_bytes(bench) / events)


@contextmanager
def measured(postgres, history, runs):
    """The median sample, and an API that serves what the last run left."""
    contract, samples = history.played(), []
    with SimulatorProcess(history.chain) as simulator:
        for runs_left in reversed(range(runs)):
            with rig.fresh_bench(postgres) as bench:
                samples.append(sample(bench, simulator, history, contract))
                if not runs_left:
                    with routes.served(bench, simulator) as api:
                        yield Sample(*map(median, zip(*samples, strict=True))), api


def run(postgres, report, options, events=EVENTS, members=MEMBERS):
    shorter = DaoHistory(events // 10, members)
    with measured(postgres, DaoHistory(events, members), options.runs) as (found, large):
        report.figure("DAO catch-up", f"{found.catch_up:,.0f} events/s")
        report.figure("DAO reindex, with start-up", f"{found.reindex:,.0f} events/s")
        copy = found.bare_copy
        report.ratio(f"Catch-up to a bare COPY's {copy:,.0f}/s", found.catch_up / copy, at_least=CATCH_UP)
        report.ratio("Reindex to the same", found.reindex / copy, at_least=REINDEX)
        report.ratio("Bytes per event, in the log and its indexes", found.log_bytes, at_most=LOG_BYTES)

        with temporary_postgres() as another, measured(another, shorter, runs=1) as (_, small):
            report.figure(f"Median ms at {shorter.events:,} and {events:,} events", "their ratio")
            for route, (before, after) in routes.latencies([small, large], shorter.played()).items():
                report.ratio(f"{route:39}{before:6.1f}{after:6.1f}", after / before, at_most=FLAT)
