"""The two ways to run what a simulation shakes: as threads of this process, or as the real commands."""

import asyncio
import signal
import threading
from contextlib import ExitStack, asynccontextmanager, suppress
from datetime import timedelta
from unittest.mock import patch

import psycopg

from ledgerfold.indexer import continuity, poller
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.poller import PollSettings
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.readmodel import fold, projector
from ledgerfold.readmodel.rebuild import reindex
from ledgerfold.readmodel.token import token
from ledgerfold.readmodel.worker import run_worker
from ledgerfold.schema import leases, processes
from ledgerfold.schema.backoff import Backoff
from ledgerfold.schema.database import Database
from tests.api.serving import Client, serving
from tests.indexing import until
from tests.processes import Commands

_NO_LIMIT = 10**6


class Thread:
    """A job with a loop and a pool of its own. Blocking that loop freezes it between any two steps."""

    def __init__(self, url, job, may_fail=()):
        self._thawed, self._loop, self.failure = threading.Event(), asyncio.new_event_loop(), None
        self._url, self._database = url, Database(url, role="job")
        self._task = self._loop.create_task(self._run(job, may_fail))
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[asyncio.wait([self._task])])
        self._thread.start()

    async def _run(self, job, may_fail):
        try:
            async with self._database:
                with suppress(*may_fail):
                    await job(self._database)
        except Exception as error:
            self.failure = repr(error)

    def freeze(self):
        self._thawed.clear()
        self._loop.call_soon_threadsafe(self._thawed.wait)

    def thaw(self):
        self._thawed.set()

    def kill(self):
        """It never runs again, and Postgres sees its sockets close."""
        self.freeze()
        with psycopg.connect(self._url, autocommit=True) as connection:
            query = "select pg_terminate_backend(pid) from pg_stat_activity where application_name = %s"
            connection.execute(query, [self._database.name])

    def end(self):
        self.thaw()
        while self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._task.cancel)
            self._thread.join(2)
        self._loop.close()


class Threads:
    """Every interval is shortened, so that a seed takes about two seconds."""

    pace = 0.03  # seconds between two blows, at most
    patience = 25  # seconds for everything to come right after the last

    def __init__(self, url, node, rng):
        self._url, self._node, self._stack = url, node, ExitStack()
        term, delay = timedelta(seconds=0.6), Backoff.delay
        patches = [
            patch.multiple(leases, TERM=term, RENEW_EVERY=0.15, _ASK_EVERY=0.05),
            patch.multiple(processes, TERM=term, RENEW_EVERY=0.3),
            patch.multiple(continuity, _ROUTINELY=0.5, _WHEN_IN_DOUBT=0.1),
            patch.multiple(poller, _REPLAN_EVERY=0.1),
            patch.multiple(projector, _COMMIT_SECONDS=rng.choice([0, 0.2])),
            patch.multiple(fold, MAX_CACHED_ROWS=rng.choice([0, 0, 1000]), _BATCH=rng.choice([2, 1000])),
            patch.object(Backoff, "delay", lambda backoff, at_least=0: delay(backoff) / 10),
        ]
        if rng.random() < 0.4:  # every worker does every job, and only the fences keep them apart
            patches.append(patch.object(leases.Lease, "_take", _granted_unless_a_rebuild(leases.Lease._take)))
        for each in patches:
            self._stack.enter_context(each)

    def close(self):
        self._stack.close()

    @asynccontextmanager
    async def api(self):
        async with serving(self._url, rate_limit=_NO_LIMIT, max_streams_per_ip=_NO_LIMIT) as client:
            yield client

    def worker(self, page_limit):
        settings = PollSettings(page_limit=page_limit, interval=0.03, max_backoff=0.5, recover=True)
        return self._start(lambda database: run_worker(database, Endpoint(self._node.url), {}, [token], settings))

    def rebuild(self):
        return self._start(lambda database: reindex(Log(database), token), may_fail=[psycopg.OperationalError])

    def _start(self, job, **options):
        thread = Thread(self._url, job, **options)
        self._stack.callback(thread.end)
        return thread


def _granted_unless_a_rebuild(take):
    async def granted(lease, **options):
        return not lease._claim["job"].startswith("rebuild") or await take(lease, **options)

    return granted


class Command:
    def __init__(self, process, may_fail=False):
        self._process, self._may_fail, self._killed = process, may_fail, False

    @property
    def failure(self):
        crashed = "Traceback" in self._process.stderr or (self._process.code and not (self._may_fail or self._killed))
        return self._process.stderr[-2000:] if crashed else None

    def freeze(self):
        self._process.send(signal.SIGSTOP)

    def thaw(self):
        self._process.send(signal.SIGCONT)

    def kill(self):
        self._killed = True
        self._process.send(signal.SIGKILL)


class Processes:
    """The installed commands with their own intervals, and real signals."""

    pace = 0.8
    patience = 100

    def __init__(self, url, node, rng):
        self._commands = Commands(
            DATABASE_URL=url,
            SOROBAN_RPC_URL=node.url,
            REORG_POLICY="recover",
            POLL_INTERVAL_MS=100,
            POLL_MAX_BACKOFF_MS=500,
            RATE_LIMIT_MAX=_NO_LIMIT,
            STREAM_MAX_CONNECTIONS_PER_IP=_NO_LIMIT,
        )

    def close(self):
        self._commands.__exit__()

    @asynccontextmanager
    async def api(self):
        self._commands.start("api")
        await until(lambda: self._commands.get("/health"))
        async with Client(base_url=self._commands.url, timeout=30, trust_env=False, verify=False) as client:
            yield client

    def worker(self, page_limit):
        return Command(self._commands.start("worker", EVENTS_PAGE_LIMIT=page_limit))

    def rebuild(self):
        return Command(self._commands.start("reindex"), may_fail=True)
