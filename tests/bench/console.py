"""The latency of each page of the console, never cached, on a log of a million events."""

import asyncio
import time
from datetime import UTC, datetime
from functools import partial
from itertools import cycle
from statistics import median
from uuid import uuid4

import httpx
from msgspec.structs import replace

from ledgerfold.indexer.markets import observations, roster
from ledgerfold.indexer.simulator import SimulatorProcess, TokenHistory, xdr
from ledgerfold.indexer.simulator.dao import DaoActivity
from ledgerfold.indexer.simulator.dao.storage import Policy
from ledgerfold.schema.database import Database
from tests.bench import rig, risk, routes
from tests.risk.logged import TARGETS, observed

EVENTS, MOST_MS = 1_000_000, 50
WARM_UP, REQUESTS = 3, 15
DAO, TOKEN, KEY = xdr.contract(0), xdr.contract(1), "bench"
ARCHIVE = "/admin/external-source-archive"
NO_MATCH = ARCHIVE + "?outcome=timeout"
PAGES = [
    "/", "/events", "/events?contract={dao}", "/events?symbol=init", "/events?address={account}", "/events?tx={tx}",
    "/events/{event}", "/search?q={tx}",
    "/models", "/models/token/accounts?contract={token}", "/models/token/movements?contract={token}",
    "/models/token/accounts/{account}?contract={token}", "/models/dao/loans", "/models/dao/loans/{loan}",
    "/dao", "/dao/loans/{loan}",
    "/registry", "/protocol/{market}", "/coverage/{unscored}", "/methodology", "/docs/api", "/about",
    "/sign-in", ARCHIVE, NO_MATCH, ARCHIVE + "?subject={dao}", ARCHIVE + "/{reply}",
]  # fmt: skip


def chain_of(events):
    """The transfers of a token, and then a DAO, which has one event in twenty."""
    chain = TokenHistory(events - events // 20, contract=TOKEN).chain()
    activity = DaoActivity(chain, DAO, members=events // 1000, policy=Policy(editing_period=0, voting_period=10))
    while activity.dao.published.total() < events // 20:
        activity.add_ledger(moves=1000)
        chain.close()
    return chain


def latest_ledger(simulator):
    return simulator.chain.latest


async def observe_markets(conninfo, count):
    """At the usual cadence, until now."""
    states, now = cycle([observed(*each) for each in risk.STATES[:40]]), datetime.now(UTC)
    times = (now - (count - n - 1) // len(TARGETS) * risk.CADENCE for n in range(count))
    async with Database(conninfo) as database, database.transaction() as connection:
        await roster.record(connection, list(TARGETS.values()))
        await observations.append(connection, *(replace(next(states), run_at=at) for at in times))


def index(bench, simulator, events):
    last = simulator.call(latest_ledger)
    watches = "--watch", f"{DAO}=dao", "--watch", f"{TOKEN}=token"
    worker = bench.commands.start("worker", *watches, SOROBAN_RPC_URL=simulator.url)
    while bench.has_folded(last) != 2:
        assert worker.code is None, worker.stderr
        time.sleep(0.1)
    assert worker.stop() == 0, worker.stderr
    assert bench.database.execute("select count(*) from ledgerfold.log").fetchone()[0] >= events
    asyncio.run(observe_markets(bench.commands.variables["DATABASE_URL"], events // 100))
    rig.reindex(bench, "risk")
    bench.database.execute("analyze")


def subjects(client):
    """What the paths name. The reply is the largest of the newest."""

    def get(path):
        return client.get(path, headers={"authorization": f"Bearer {KEY}"}).raise_for_status().json()

    [event] = get("/api/v1/events?order=desc&limit=1")["items"]
    reply = max(get("/api/v1/sources/response-archive?limit=200")["items"], key=lambda each: each["bodyBytes"])
    return {
        "dao": DAO,
        "token": TOKEN,
        "account": xdr.account(1),
        "event": event["id"],
        "tx": event["txHash"],
        "loan": get("/api/loans?status=repaid&order=asc")[0]["id"],
        "market": next(iter(TARGETS)),
        "unscored": get("/api/v1/coverage")["coverage"][0]["id"],
        "reply": reply["id"],
    }


def milliseconds(client, path):
    uncached = httpx.URL(path).copy_add_param("miss", uuid4().hex)  # ignored by the page, and new to the cache
    began = time.perf_counter()
    response = client.get(uncached, follow_redirects=True)
    elapsed = time.perf_counter() - began
    assert response.status_code == 200, (path, response.status_code, response.text[-2000:])
    assert 'class="empty"' not in response.text or path == NO_MATCH, f"{path} has nothing to show"
    return 1000 * elapsed


def run(postgres, report, options, events=EVENTS):
    with (
        SimulatorProcess(partial(chain_of, events)) as simulator,
        rig.fresh_bench(postgres, API_KEYS=f"{KEY}=archive:read+admin:config") as bench,
    ):
        index(bench, simulator, events)
        with routes.served(bench, simulator) as client:
            assert client.post("/sign-in", data={"key": KEY}).status_code == 303
            named = subjects(client)
            report.figure(f"Console pages at {events:,} events", "median ms")
            for page in PAGES:
                times = [milliseconds(client, page.format(**named)) for _ in range(WARM_UP + REQUESTS)]
                report.ratio(page, median(times[WARM_UP:]), at_most=MOST_MS)
