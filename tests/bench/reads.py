"""Reads of a DAO under load, beside an idle worker and then a busy one, checked against the model that made it."""

import asyncio
import re
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle, islice
from statistics import median, quantiles
from typing import NamedTuple
from uuid import uuid4

import aiohttp
import msgspec
import uvloop

from ledgerfold.indexer.simulator import SimulatorProcess
from ledgerfold.indexer.simulator.dao import DaoHistory
from tests.bench import dao, rig, routes

EVENTS, MEMBERS = 250_000, 5_000
SECONDS = 2  # of each measurement with wrk or pgbench
AUDIT = 0.1  # the least, as a share of a bare COPY's rate
STEADY_RATE, WORST_MS = 500, 100

# It goes round the paths in a file. Given a salt, it adds an ignored parameter that makes each URL a new one.
WRK_SCRIPT = """
local paths, sent, salt = {}, 0, nil
function init(arguments)
  salt = arguments[2]
  for path in io.lines(arguments[1]) do paths[#paths + 1] = salt and path or wrk.format("GET", path) end
end
function request()
  sent = sent + 1
  local path = paths[sent % #paths + 1]
  return salt and wrk.format("GET", path .. "miss=" .. salt .. sent) or path
end
"""


class Load(NamedTuple):
    name: str
    target: float  # the least, as a share of SELECT
    paths: list[str]
    misses: bool = False


def loads(contract):
    members = [f"/api/members/{address}" for address in islice(contract.members, MEMBERS)]
    pages = [f"/api/loans?before={number}&" for number in sorted(contract.loans)[50:]]
    return [
        Load("Repeated /api/loans", 0.4, ["/api/loans"]),
        Load("Repeated /api/events", 0.4, ["/api/events"]),
        Load(f"A member, of {len(members):,}", 0.55, members),
        Load("A member's summary, of the same", 0.3, [f"{path}/summary" for path in members]),
        Load("/api/stats", 0.7, ["/api/stats"]),
        Load("Never cached: 50 loans", 0.085, pages, misses=True),
        Load("Never cached: a member", 0.27, [f"{path}?" for path in members], misses=True),
    ]


def output_of(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


def select_rate(bench):
    said = output_of("pgbench", "-S", "-c", 4, "-T", SECONDS, bench.commands.variables["DATABASE_URL"])
    return float(re.search(r"tps = ([0-9.]+)", said)[1])


def request_rate(bench, load):
    script, paths = bench.commands.folder / "paths.lua", bench.commands.folder / "paths"
    script.write_text(WRK_SCRIPT)
    paths.write_text("\n".join(load.paths))
    salt = [uuid4().hex[:8]] if load.misses else []
    said = output_of("wrk", "-t1", "-c32", f"-d{SECONDS}s", "-s", script, bench.commands.url, "--", paths, *salt)
    assert not re.search("Non-2xx|Socket errors", said), said
    return float(re.search(r"Requests/sec:\s*([0-9.]+)", said)[1])


def verify(api, contract):
    """It asks many at a time, so that answers which shared a statement must each have reached the right caller."""

    def get(path):
        return api.get(path).raise_for_status().json()

    def check_member(address):
        summary, stored = get(f"/api/members/{address}/summary"), contract.members[address]
        assert summary["member"] == get(f"/api/members/{address}") == get(f"/api/members/{address}?miss")
        found = [summary["member"][name] for name in ("address", "exited", "stake")]
        assert found == [address, not stored.active, str(contract.stakes[address])]
        assert summary["loans_total_count"] == sum(loan.proposal.proposer == address for loan in loans)

    def check_loans(before):
        found = get("/api/loans" if before is None else f"/api/loans?before={before}")
        expected = [loan for loan in loans if before is None or loan.id < before][:50]
        assert [(each["id"], each["amount"], each["status"]) for each in found] == [
            (loan.id, str(loan.proposal.amount), loan.status) for loan in expected
        ]

    loans = sorted(contract.loans.values(), key=lambda loan: -loan.id)
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(check_member, list(contract.members)[::20]))
        list(threads.map(check_loans, [None, *list(contract.loans)[::50]]))
    newest = [event["id"] for event in contract.chain.events[:-51:-1]]
    assert [event["id"] for event in get("/api/events")["events"]] == newest
    stats = get("/api/stats")
    assert (stats["totalLoans"], stats["totalStaked"]) == (len(loans), str(contract.stakes.total()))


class Item(msgspec.Struct):
    id: str


class Page(msgspec.Struct):
    items: list[Item]


def audit_rate(api, contract):
    """Events a second for one client that pages the whole log, in the fifth of it where that is slowest."""
    ids, seconds = [], []
    while True:
        began, query = time.perf_counter(), {"limit": 1000, "cursor": ids[-1] if ids else "", "miss": uuid4().hex}
        response = api.get("/api/v1/events", params=query, headers={"accept-encoding": "identity"})
        if not (items := msgspec.json.decode(response.content, type=Page).items):
            break
        ids += [item.id for item in items]
        seconds.append((time.perf_counter() - began) / len(items))
    assert ids == [event["id"] for event in contract.chain.events]
    fifth = len(seconds) // 5
    return min(fifth / sum(seconds[part * fifth :][:fifth]) for part in range(5))


async def p99_during(work, url, paths, allowed):
    """Milliseconds. A request is timed from when it was due, so a stall counts against all that it delays."""

    async def timed(path, due):
        async with session.get(path) as response:
            await response.read()
        assert response.status in allowed, (path, response.status)
        return 1000 * (time.perf_counter() - due)

    async with aiohttp.ClientSession(url) as session:
        working, began, requests = asyncio.create_task(asyncio.to_thread(work)), time.perf_counter(), []
        for number, path in zip(count(), cycle(paths)):
            if working.done():
                break
            due = began + number / STEADY_RATE
            await asyncio.sleep(max(0, due - time.perf_counter()))
            requests.append(asyncio.create_task(timed(path, due)))
        await working
        return quantiles(await asyncio.gather(*requests), n=100)[-1]


def sample(bench, simulator, history, contract):
    watch, mix, found = f"{history.contract}=dao", loads(contract), {}
    paths = [load.paths[turn % len(load.paths)] for turn in range(MEMBERS) for load in mix if not load.misses]
    with routes.served(bench, simulator) as api:
        for name, work, allowed in (
            ("catch-up", lambda: rig.catch_up(bench, simulator, watch, history.last_ledger), (200, 404)),
            ("reindex", lambda: rig.reindex(bench), (200,)),
        ):
            found[name] = uvloop.run(p99_during(work, bench.commands.url, paths, allowed))
        found["COPY"] = len(contract.chain.events) / dao.bare_copy(bench, contract.chain)
        output_of("pgbench", "-i", bench.commands.variables["DATABASE_URL"])
        for statement in ("vacuum analyze", "checkpoint"):  # which would otherwise start in the middle of a figure
            bench.database.execute(statement)
        worker = bench.commands.start("worker", "--watch", watch, SOROBAN_RPC_URL=simulator.url)
        worker.until(lambda: bench.commands.get("/api/v1/status")["workerAlive"])
        found["SELECT"] = select_rate(bench)
        for load in mix:
            if not load.misses:
                request_rate(bench, load)  # to fill the cache
            found[load.name] = request_rate(bench, load)
        verify(api, contract)
        return found | {"audit": audit_rate(api, contract)}


def run(postgres, report, options, events=EVENTS):
    if absent := [program for program in ("wrk", "pgbench") if not shutil.which(program)]:
        print(f"Reads are not measured, because {' and '.join(absent)} cannot be found.", file=sys.stderr)
        return
    history, samples = DaoHistory(events, MEMBERS), defaultdict(list)
    with SimulatorProcess(history.chain) as simulator:
        contract = history.played()
        for _ in range(options.runs):
            with rig.fresh_bench(postgres) as bench:
                for name, figure in sample(bench, simulator, history, contract).items():
                    samples[name].append(figure)
    found = {name: median(figures) for name, figures in samples.items()}
    report.figure("Requests a second", f"their ratio to pgbench's {found['SELECT']:,.0f} SELECTs")
    for load in loads(contract):
        report.ratio(
            f"{load.name:39}{found[load.name]:9,.0f}", found[load.name] / found["SELECT"], at_least=load.target
        )
    report.figure("An auditor, at the slowest depth", f"{found['audit']:,.0f} events/s")
    report.ratio(f"The same to a bare COPY's {found['COPY']:,.0f}/s", found["audit"] / found["COPY"], at_least=AUDIT)
    for work in ("catch-up", "reindex"):
        report.ratio(f"p99 ms at {STEADY_RATE} requests/s during a {work}", found[work], at_most=WORST_MS)
