"""What every benchmark needs: a fresh database, and a timed run of the installed commands on it."""

import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import psycopg
from psycopg.conninfo import make_conninfo

from ledgerfold.indexer.stellar.position import end_of
from tests.processes import Commands


class Bench(NamedTuple):
    commands: Commands
    database: psycopg.Connection

    def live_schema(self, projection):
        query = "select id from ledgerfold.builds where projection = %s and state = 'live'"
        return f"ledgerfold_{projection}_{self.database.execute(query, [projection]).fetchone()[0]}"

    def has_folded(self, ledger):
        with suppress(psycopg.errors.UndefinedTable):  # until the worker has migrated
            return self.database.execute(
                """select count(*) from ledgerfold.checkpoints join ledgerfold.builds on id = build
                   where state = 'live' and through >= %s""",
                [end_of(ledger)],
            ).fetchone()[0]

    def has_logged(self, ledger):
        with suppress(psycopg.errors.UndefinedTable):
            query = "select count(*) from ledgerfold.coverage where through >= %s"
            return self.database.execute(query, [end_of(ledger)]).fetchone()[0]


@contextmanager
def fresh_bench(postgres, **variables):
    url = make_conninfo(postgres, dbname="bench")
    with psycopg.connect(postgres, autocommit=True) as admin:
        for statement in ("drop database if exists bench with (force)", "create database bench", "checkpoint"):
            admin.execute(statement)
    with (
        Commands(DATABASE_URL=url, LOG_LEVEL="warn", **variables) as commands,
        psycopg.connect(url, autocommit=True) as database,
    ):
        yield Bench(commands, database)


def _take_first_request(simulator):
    return simulator.first_called_at.pop("getEvents")


def catch_up(bench, simulator, watch, last_ledger, reached=Bench.has_folded):
    """Seconds from the first request for events to the last commit, and the worker's peak memory in MB."""
    worker = bench.commands.start("worker", "--watch", watch, SOROBAN_RPC_URL=simulator.url)
    while not reached(bench, last_ledger):
        assert worker.code is None, worker.stderr
        time.sleep(0.02)
    ended, memory = time.time(), _peak_memory(worker.pid)
    assert worker.stop() == 0, worker.stderr
    return ended - simulator.call(_take_first_request), memory


def reindex(bench, *projection):
    """Seconds, with the start of the process."""
    bench.database.execute("checkpoint")
    began = time.perf_counter()
    process = bench.commands.start("reindex", *projection)
    assert process.wait(600) == 0, process.stderr
    return time.perf_counter() - began


def _peak_memory(pid):
    if not psutil.LINUX:  # only Linux keeps the peak
        return psutil.Process(pid).memory_info().rss / 2**20
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**10
