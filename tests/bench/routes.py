"""The latency of each GET route of the DAO's API, one request at a time."""

import time
from contextlib import contextmanager
from statistics import median
from uuid import uuid4

import httpx

from tests.dao.signing import ANA as OPERATOR

WARM_UP, REQUESTS = 10, 40
SIGNED = "/api/admin/audit-log"
ROUTES = [
    "/health", "/ready", "/version", "/health/dependencies", "/metrics", "/docs",
    "/api/members", "/api/members/{member}", "/api/members/{member}/summary", "/api/members/{member}/activity",
    "/api/proposals/loan", "/api/proposals/loan?status=rejected", "/api/proposals/loan/{loan}",
    "/api/proposals/treasury?limit=10", "/api/proposals/treasury/0", "/api/proposals/treasury/0/timeline",
    "/api/loans", "/api/loans?borrower={member}", "/api/loans/{loan}", "/api/loans/{loan}/timeline",
    "/api/events", "/api/events?symbol=init", "/api/events?before={ledger}",
    "/api/admin/log?limit=10", "/api/interest", "/api/documents",
    "/api/stats", "/api/stats/history", "/api/contracts",
    "/api/auth/challenge?address={member}", "/api/notifications?address={member}",
    "/api/admin/failed-events", "/api/admin/quarantine-state", SIGNED,
]  # fmt: skip


@contextmanager
def served(bench, simulator):
    """A client of a new API process."""
    api = bench.commands.start(
        "api",
        SOROBAN_RPC_URL=simulator.url,
        OPERATOR_ADDRESSES=OPERATOR.address,
        RATE_LIMIT_MAX=10**9,
        RATE_LIMIT_EVENTS_MAX=10**9,
        INDEXER_STALE_AFTER_MS=3_600_000,  # the worker has stopped
    )
    api.until(lambda: bench.commands.get("/ready"))
    with httpx.Client(base_url=bench.commands.url, trust_env=False) as client:
        yield client


def latencies(clients, contract):
    """Median milliseconds by route, for each API. They take turns, so that a busy moment slows all alike."""
    loan, found = next(iter(contract.loans.values())), {}
    for route in ROUTES:
        path = route.format(member=loan.proposal.proposer, loan=loan.id, ledger=loan.approved_ledger)
        turns = [[_milliseconds(client, path) for client in clients] for _ in range(WARM_UP + REQUESTS)]
        found[route] = [median(each) for each in zip(*turns[WARM_UP:], strict=True)]
    return found


def _milliseconds(client, path):
    headers = _signature(client) if path == SIGNED else {}
    uncached = httpx.URL(path).copy_add_param("miss", uuid4().hex)  # ignored by the route, and new to the cache
    began = time.perf_counter()
    response = client.get(uncached, headers=headers)
    elapsed = time.perf_counter() - began
    assert response.status_code == 200, (path, response.text)
    return 1000 * elapsed


def _signature(client):
    return OPERATOR.header(client.get("/api/auth/challenge", params={"address": OPERATOR.address}).json()["nonce"])
