"""One seed picks a history and the blows that fall while it is indexed. At the end, everything must be right.

A seed fixes what happens and in which order. It cannot fix how threads and processes interleave.
"""

import asyncio
import json
import random
import time
from contextlib import AsyncExitStack, closing, suppress

import httpx
import psycopg

from ledgerfold.indexer import watchlist
from ledgerfold.indexer.simulator import Fault, Node, Simulator
from ledgerfold.schema.database import Database
from ledgerfold.schema.migrate import migrate
from ledgerfold.schema.processes import keep_watch
from ledgerfold.schema.tasks import background, first_of
from tests.api.serving import Listener
from tests.soak.history import FIRST, LATE, MOST_LAG, History

_BLOWS = 30
_SLOW = (Fault.HANG, Fault.OVERSIZED, Fault.RATE_LIMIT_RETRY_AFTER)
# REPEAT can hand one worker a later page that another asked for: a node leaving events out, which no client can see.
_FAULTS = [each for each in Fault if each not in (*_SLOW, Fault.REPEAT)]
_INTERRUPTED = (httpx.TransportError, StopAsyncIteration, ConnectionError)


class Divergence(AssertionError):
    pass


async def _pages(api, path, **params):
    """Every page, the empty last one included. Only a lost database connection may fail a request."""
    while True:
        response = await api.get(path, params=params)
        if response.status_code == 503 and response.json()["code"] == "DATABASE_UNAVAILABLE":
            await asyncio.sleep(0.02)
            continue
        if response.status_code != 200:
            raise Divergence(f"{path} answered {response.status_code}: {response.text}")
        yield (page := response.json())
        if not page["items"]:
            return
        params["cursor"] = page["nextCursor"]


def _identity(item):
    return item["id"], item["txHash"], item["valueXdr"]


async def _feed(api):
    return [_identity(item) async for page in _pages(api, "/api/v1/events", limit=1000) for item in page["items"]]


class StreamClient:
    """Keeps its own copy of the log from the stream, as a frontend would, and refetches only when told to."""

    def __init__(self, api, rng):
        self._api, self._rng = api, rng
        self.seen, self._last_id = [], "0000000000000000000-0000000000.0"

    async def run(self):
        while True:
            with suppress(*_INTERRUPTED):
                await self._listen(frames=self._rng.randrange(1, 40))

    async def _listen(self, frames):
        async with self._api.stream("GET", "/api/v1/events/stream", headers={"last-event-id": self._last_id}) as reply:
            if reply.status_code == 503:
                return await asyncio.sleep(0.02)
            listener = Listener(reply)
            for _ in range(frames + 1):
                frame = await listener.frame()
                if frame.get("event") == "resync":
                    cursor = json.loads(frame["data"])["cursor"]
                    self.seen = [each for each in await _feed(self._api) if each[0] <= cursor]
                elif "data" in frame:
                    self.seen.append(_identity(json.loads(frame["data"])))
                self._last_id = listener.last_id
            return None


class Simulation:
    def __init__(self, seed, url, cast_type):
        self._rng, self._url, self._cast_type = random.Random(seed), url, cast_type
        self._history = History(self._rng)
        self._workers, self._frozen, self._others = [], [], []

    async def run(self):
        async with AsyncExitStack() as stack:
            async with Database(self._url) as database, database.connection() as connection:
                await migrate(connection)
            await self._watch(FIRST)
            self._node = stack.enter_context(Simulator(self._history.chain, metadata_bytes=0))
            self._cast = stack.enter_context(closing(self._cast_type(self._url, self._node, self._rng)))
            self._api = await stack.enter_async_context(self._cast.api())
            self._client = StreamClient(self._api, random.Random(self._rng.random()))
            self._listening = await stack.enter_async_context(background(self._client.run()))
            self._add_worker()
            self._add_worker()
            async with asyncio.timeout(self._cast.patience):
                await self._shake()
            await self._settle()

    async def _shake(self):
        blows = {
            self._history.grow: 12,
            self._history.fork: 1,
            self._history.reset: 0.5,
            self._fail_rpc: 3,
            self._change_nodes: 1,
            self._kill_worker: 1,
            self._freeze_worker: 1.5,
            self._thaw_workers: 1.5,
            self._drop_connections: 1,
            self._rebuild: 1,
            self._kill_rebuild: 0.5,
        }
        watched_late = self._rng.randrange(_BLOWS)
        for number, blow in enumerate(self._rng.choices(list(blows), list(blows.values()), k=_BLOWS)):
            await asyncio.sleep(self._rng.random() * self._cast.pace)
            blow()
            if number == watched_late:
                await self._watch(FIRST, LATE)
            if number % 5 == 0:
                await self._read_model(FIRST)  # no request may fail, whatever is going on

    async def _watch(self, *contracts):
        async with Database(self._url) as database:
            # As a starting worker does, since every other one may be frozen with its locks held.
            await first_of(watchlist.record(database, {each: ["token"] for each in contracts}), keep_watch(database))

    def _add_worker(self):
        self._workers.append(self._cast.worker(page_limit=self._rng.choice([2, 7, 10_000])))

    def _fail_rpc(self):
        self._node.fail(self._rng.choice(_FAULTS), self._rng.randrange(1, 3), self._rng.choice(["getEvents", None]))

    def _change_nodes(self):
        self._node.nodes = [
            Node(),
            *(Node(lag=self._rng.randrange(MOST_LAG + 1)) for _ in range(self._rng.randrange(2))),
        ]

    def _kill_worker(self):
        worker = self._workers.pop(self._rng.randrange(len(self._workers)))
        self._frozen = [each for each in self._frozen if each is not worker]
        worker.kill()
        self._others.append(worker)
        self._add_worker()

    def _freeze_worker(self):
        self._frozen.append(worker := self._rng.choice(self._workers))
        worker.freeze()

    def _thaw_workers(self):
        while self._frozen:
            self._frozen.pop().thaw()

    def _drop_connections(self):
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute(
                """select pg_terminate_backend(pid) from pg_stat_activity
                   where datname = current_database() and pid <> pg_backend_pid() and pid %% 3 <> %s""",
                [self._rng.randrange(4)],
            )

    def _rebuild(self):
        self._others.append(self._cast.rebuild())

    def _kill_rebuild(self):
        if self._others:
            self._others[-1].kill()

    async def _settle(self):
        """One worker may stay frozen: the other must do without it."""
        for worker in set(self._frozen) - {self._workers[0]}:
            worker.thaw()
        self._history.finish()
        deadline = time.monotonic() + self._cast.patience
        try:
            while difference := await self._difference():
                if failure := next(filter(None, (each.failure for each in self._workers + self._others)), None):
                    raise Divergence(f"a job crashed: {failure}")
                if self._listening.done():
                    await self._listening
                if time.monotonic() > deadline:
                    raise Divergence(f"{difference}\nstatus: {(await self._api.get('/api/v1/status')).text}")
                await asyncio.sleep(0.1)
        finally:
            self._thaw_workers()

    async def _difference(self):
        chain = self._history.log()
        if difference := _compare("the log", await _feed(self._api), chain):
            return difference
        for contract in (FIRST, LATE):
            if difference := _compare(contract, await self._read_model(contract), self._history.read_model(contract)):
                return difference
        return _compare("the stream client", self._client.seen, chain)

    async def _read_model(self, contract):
        movements, accounts = [
            [page async for page in _pages(self._api, f"/api/v1/models/token/{table}", contract=contract, limit=1000)]
            for table in ("movements", "accounts")
        ]
        return (
            [item["id"] for page in movements for item in page["items"]],
            {item["address"]: int(item["net"]) for page in accounts for item in page["items"]},
            accounts[-1]["coverage"]["quarantined"],
        )


def _compare(what, found, expected):
    if found == expected:
        return None
    pairs = zip([*found, None], [*expected, None], strict=False)
    ours, right = next(pair for pair in pairs if pair[0] != pair[1])
    return f"{what} has {ours}, and should have {right}"
