"""How every route, page and command grows, on data and arguments that nothing was tuned to."""

import asyncio
import json
import re
import sys
import time
from functools import partial
from itertools import combinations, product
from pathlib import Path
from statistics import mode
from uuid import uuid4

import httpx

from ledgerfold.indexer.simulator import Chain, SimulatorProcess, xdr
from ledgerfold.indexer.simulator.dao import DaoActivity
from ledgerfold.indexer.simulator.dao.history import MOVES
from ledgerfold.indexer.simulator.dao.storage import Policy
from ledgerfold.indexer.stellar.position import end_of
from tests.bench import console, mainnet, rig, routes
from tests.bench.console import DAO, TOKEN

EVENTS = 1_000_000
LINEAR = 15  # the most that ten times the data may multiply a cost by; a square would give 100
OPENAPI = Path(__file__).parents[2] / "docs/openapi.json"
LEFT_OUT = f"/stream$|/models/.*{{|{routes.SIGNED}"  # streams, a row by its key, and what needs a signature
BUSY, NOBODY, PATCHY = xdr.account(1), xdr.account(10**8), xdr.contract(10**8)
COMMANDS = {
    "status": 0, "migrate": 0, "gap accept": 0, "reorg clear": 0, "archive prune": 0,
    "export all.jsonl": 0, f"export busy.csv --address {BUSY}": 0, "export none.csv --symbol nothing": 0,
    "verify all.jsonl": 0, "verify --only log": 0, "verify --only models": 0,
    "reindex": 0, "replay-failed": 1,
}  # fmt: skip


def chain_of(events):
    """The mainnet mix, with a tenth of it spread over many tokens. Then a DAO, where one member makes 2 moves in 3."""
    tokens = [xdr.contract(n + 1) for n in range(events // 500)]
    mix = enumerate(mainnet.repeated(events * 4 // 5))
    spread = (event if n % 10 else event | {"contractId": tokens[n // 10 % len(tokens)]} for n, event in mix)
    chain, policy = Chain.from_events(spread, network="mainnet"), Policy(editing_period=0, voting_period=10)
    activity = DaoActivity(chain, DAO, members=events // 250, policy=policy, moves=MOVES)
    activity.accounts += [BUSY] * (events // 125)
    while activity.dao.published.total() < events // 5:
        activity.add_ledger(moves=200)
        for _ in range(3):  # for the quarantine
            chain.emit(DAO, [xdr.symbol("staked")], xdr.symbol("broken"))
        chain.close()
    return chain


def fill(bench, simulator, events):
    """Indexes and seals the chain. Then adds observations, a month of archive, and a contract with many gaps."""
    last, database = simulator.call(console.latest_ledger), bench.database
    folded = ["all=token", f"{DAO}=dao", *(f"{xdr.contract(n + 1)}=token" for n in range(events // 1000))]
    watches = (f"--watch={each}" for each in (*folded, PATCHY))
    worker = bench.commands.start("worker", *watches, SOROBAN_RPC_URL=simulator.url)
    while bench.has_folded(last) != len(folded) or database.execute("table ledgerfold.unsealed limit 1").fetchone():
        assert worker.code is None, worker.stderr
        time.sleep(0.5)
    assert worker.stop() == 0, worker.stderr
    asyncio.run(console.observe_markets(bench.commands.variables["DATABASE_URL"], events // 100))
    rig.reindex(bench, "risk")
    ends = [end_of(mainnet.FIRST_LEDGER - 1 - n) for n in range(events // 500 + 1)]
    database.execute(
        """insert into ledgerfold.coverage select id, unnest(%s::text[]), unnest(%s::text[]), unnest(%s::text[])
           from ledgerfold.contracts where address = %s""",
        [ends[1:], ends[:-1], ["accepted_gap", "scanned"] * (events // 1000), PATCHY],
    )
    database.execute(
        """insert into ledgerfold.responses (id, source_key, endpoint, subject, collection_run_id, collected_at,
               expires_at, outcome, body_bytes, body_truncated, body_redacted)
           select gen_random_uuid(), (array['rpc', 'horizon'])[n %% 2 + 1], '', case when n > %(rows)s / 2 then 'old'
               else (n %% 1000)::text end, (n / 20)::text, at, at + interval '30 days',
               case n %% 10 when 1 then 'timeout' else 'ok' end, 0, false, false
           from generate_series(1, %(rows)s) n, lateral (select now() - interval '33 days' * n / %(rows)s as at) t""",
        {"rows": events // 5},
    )
    database.execute("vacuum analyze")


def requests(client):
    """By route, each GET of the OpenAPI document with up to two of these parameters, and each page of the console."""
    fees = client.get("/api/v1/events?symbol=fee&limit=1000").json()["items"]
    lumens, middle, payer = fees[0]["contractId"], fees[0]["ledger"] + 100, mode(fee["topics"][1] for fee in fees)
    named = console.subjects(client) | {"token": lumens, "account": payer}
    values = {
        **dict.fromkeys(["address", "sender", "recipient", "owner", "borrower", "caller"], (BUSY, payer, NOBODY)),
        **dict.fromkeys(["orphaned", "decode_error", "unresolved"], ("true",)),
        **dict.fromkeys(["fromLedger", "toLedger", "from_ledger", "to_ledger", "before", "after"], (middle,)),
        "contract": [lumens, DAO, TOKEN, PATCHY], "symbol": ["fee", "transfer", "staked", "init", "nothing"],
        "tx": [named["tx"]], "order": ["asc", "desc"], "status": ["active", "defaulted", "rejected"],
        "kind": ["treasury"], "market": [named["market"], "nothing"], "methodology": [1],
        "sourceKey": ["rpc", "nothing"], "subject": ["old", "1", "nothing"], "outcome": ["timeout", "client_error"],
    }  # fmt: skip
    ids = {"v1/sources": named["reply"], "v1/events": named["event"], "protocol": named["market"], "treasury": 0}
    for route, methods in json.loads(OPENAPI.read_text())["paths"].items():
        if "get" in methods and not re.search(LEFT_OUT, route):
            id = next((value for part, value in ids.items() if f"/{part}/" in route), named["loan"])
            path = route.format(id=id, address=BUSY, observation=1)
            names = [each["name"] for each in methods["get"].get("parameters", []) if each["in"] == "query"]
            given = [[(name, value) for value in values[name]] for name in names if name in values]
            queries = (query for size in range(3) for some in combinations(given, size) for query in product(*some))
            yield route, [httpx.URL(path, params=query) for query in queries]
    for page in console.PAGES:
        yield page, [httpx.URL(page.format(**named))]


def milliseconds(client, url):
    """The quickest of up to three tries, or 0 if these arguments are refused or name nothing."""
    times = []
    while len(times) < 3 and min(times, default=1) > 0.005:
        response = client.get(url.copy_add_param("miss", uuid4().hex), follow_redirects=True)
        assert not response.is_server_error, (url, response.text)
        times.append(response.elapsed.total_seconds() if response.is_success else 0)
    return 1000 * min(times)


def measure(postgres, events):
    """Milliseconds for each route's slowest request, and for each command."""
    with (
        SimulatorProcess(partial(chain_of, events)) as simulator,
        rig.fresh_bench(postgres, API_KEYS=f"{console.KEY}=archive:read+admin:config") as bench,
    ):
        fill(bench, simulator, events)
        with routes.served(bench, simulator) as client:
            client.post("/sign-in", data={"key": console.KEY})
            client.headers["authorization"] = f"Bearer {console.KEY}"
            found = {route: max(milliseconds(client, url) for url in urls) for route, urls in requests(client)}
            assert all(found.values()), [route for route in found if not found[route]]
        for command, code in COMMANDS.items():
            began, process = time.perf_counter(), bench.commands.start(*command.split())
            while process.code is None:  # `wait` has less patience
                time.sleep(0.01)
            assert process.code == code, (command, process.stderr)
            found[command.replace(BUSY, "G…")] = 1000 * (time.perf_counter() - began)
    return found


def run(postgres, report, options, events=EVENTS):
    if not mainnet.RECORDED.exists():
        print("The recorded events are not beside the checkout, so the sweep is skipped.", file=sys.stderr)
        return
    small, large = measure(postgres, events // 10), measure(postgres, events)
    report.figure(f"The slowest ms at {events // 10:,} and {events:,} events", "their ratio")
    for name, before in small.items():
        report.ratio(f"{name:52}{before:7.0f}{large[name]:7.0f}  ", large[name] / before, at_most=LINEAR)
