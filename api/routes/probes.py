"""How the service is doing, for people, load balancers and Prometheus."""

import asyncio
from collections.abc import Awaitable
from importlib.metadata import distributions
from typing import Literal, TypeVar

import psycopg
from litestar import Response, get
from msgspec import Struct
from msgspec.structs import asdict
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from ledgerfold.api.backend import Backend, HttpRequest, backend_of, json_response
from ledgerfold.api.dao.users.sign_in import AuthCounters
from ledgerfold.api.dependencies import Dependencies
from ledgerfold.api.lag import Halt, Lag, halt_of, lag_of
from ledgerfold.api.metrics import Scrape
from ledgerfold.api.openapi import Operation
from ledgerfold.api.settings import ApiSettings
from ledgerfold.readmodel.status import Status
from ledgerfold.schema.database import is_passing

_VERSION = next((each.version for each in distributions(name="ledgerfold")), "unknown")

T = TypeVar("T")


class Health(Struct):
    status: Literal["ok"]
    contract: str | None
    contracts: tuple[str, ...] | None
    auth: AuthCounters


class Version(Struct, rename="camel"):
    version: str
    commit: str
    build_date: str


class Readiness(Lag, omit_defaults=True, kw_only=True):
    status: Literal["ready", "not ready"]
    ready: bool
    indexer: Literal["ok", "cold_start"] | None = None
    reason: str | None = None
    detail: str | None = None
    reorg: Halt | None = None
    stale_after_ms: int | None = None
    rpc_failing: bool = False
    worker_alive: bool | None


@get("/health")
async def health(request: HttpRequest) -> Response[bytes]:
    backend = backend_of(request)
    contracts = backend.settings.contract_ids
    return json_response(Health("ok", next(iter(contracts), None), contracts or None, backend.sign_in.counters))


@get("/health/dependencies")
async def dependencies(request: HttpRequest) -> Response[bytes]:
    return json_response(await backend_of(request).dependencies())


@get("/version")
async def release(request: HttpRequest) -> Response[bytes]:
    settings = backend_of(request).settings
    return json_response(Version(_VERSION, settings.source_commit, settings.build_date))


@get("/api/v1/status")
async def status(request: HttpRequest) -> Response[bytes]:
    return json_response(await backend_of(request).status())


@get("/ready")
async def ready(request: HttpRequest) -> Response[bytes]:
    backend = backend_of(request)
    readiness = _readiness(await _or_reason(backend, backend.status()), backend.settings)
    return json_response(readiness, 200 if readiness.ready else 503)


@get("/metrics")
async def metrics(request: HttpRequest) -> Response[bytes]:
    """It has no rate limit, so each reading is shared, and no number of scrapes can take the pool."""
    backend = backend_of(request)
    found = await _or_reason(backend, asyncio.gather(backend.status(), backend.counters(), backend.markets()))
    reads = backend.replica.answered if backend.replica else {}
    body = generate_latest(Scrape(backend.settings, backend.streams, reads, None if isinstance(found, str) else found))
    return Response(body, media_type=CONTENT_TYPE_PLAIN_0_0_4.removesuffix("; charset=utf-8"))


async def _or_reason(backend: Backend, reading: Awaitable[T]) -> T | str:
    try:
        async with asyncio.timeout(backend.settings.ready_timeout):
            return await reading
    except TimeoutError:
        return "postgres_timeout" if backend.database.in_use else "postgres_unreachable"
    except psycopg.Error as error:
        return "postgres_unreachable" if is_passing(error) else "postgres_error"


def _readiness(found: Status | str, settings: ApiSettings) -> Readiness:
    status = None if isinstance(found, str) else found
    polled = status.polled if status else []
    lag, begun = lag_of(status, polled, settings), [each.contract_id for each in polled if each.to_ledger is not None]
    reason, detail = (found, None) if isinstance(found, str) else _trouble(found, lag)
    reason = reason or ("indexer_stale" if lag.indexer_stale else None)
    return Readiness(
        status="not ready" if reason else "ready",
        ready=not reason,
        indexer=None if reason else "ok" if begun else "cold_start",
        reason=reason,
        detail=detail,
        reorg=halt_of(status, next(iter(begun), None)) if status else None,
        stale_after_ms=round(settings.stale_after * 1000) if lag.indexer_stale else None,
        rpc_failing=any(each.error and not each.open_gaps for each in polled),
        worker_alive=status.worker_alive if status else None,
        **asdict(lag),
    )


def _trouble(status: Status, lag: Lag) -> tuple[str | None, str | None]:
    """The first reason that indexing is not going on, and a sentence about it."""
    if status.reorg:
        return "reorg_detected", status.reorg.detail
    for contract in status.polled:
        for gap in contract.open_gaps:
            return "history_gap", f"{contract.contract_id} lacks ledgers {gap.from_ledger}-{gap.to_ledger}."
    for contract in status.polled:
        # One failed call must not take every API copy out of service while its data is still current.
        if contract.error and (lag.indexer_stale or contract.to_ledger is None):
            return "rpc_failing", "The RPC is failing. /api/v1/status says how."
    for projection in status.projections:
        if projection.error and not all(each.dropped for each in projection.deployments):
            return "projection_halted", f"The projection {projection.name} has halted. /api/v1/status says why."
    return None, None


HANDLERS = [health, dependencies, release, status, ready, metrics]
OPERATIONS = [
    Operation("/api/v1/status", "Coverage, gaps, checkpoints, lag, quarantine and halts", Status, tag="operations"),
    Operation("/health", "Whether the process is up", Health, tag="operations"),
    Operation("/health/dependencies", "Whether Postgres and the RPC answer", Dependencies, tag="operations"),
    Operation("/version", "Which release this is", Version, tag="operations"),
    Operation("/ready", "Whether its data is being kept current", Readiness, tag="operations", others={503: Readiness}),
    Operation("/metrics", "Prometheus metrics", str, tag="operations", media_type="text/plain"),
]
