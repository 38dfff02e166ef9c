"""How the service is doing, for people, load balancers and Prometheus."""

import asyncio
from datetime import datetime
from typing import Literal

import psycopg
from litestar import Response, get
from msgspec import Struct
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from ledgerfold.api.backend import Backend, HttpRequest, backend_of, json_response
from ledgerfold.api.metrics import exposition
from ledgerfold.api.openapi import Operation
from ledgerfold.api.settings import ApiSettings
from ledgerfold.readmodel.status import Status
from ledgerfold.schema.database import is_passing


class Health(Struct):
    status: Literal["ok"]


class Halt(Struct, rename="camel"):
    detected_at: datetime
    contract_id: str | None
    last_ledger: int
    detail: str


class Readiness(Struct, rename="camel", omit_defaults=True, kw_only=True):
    status: Literal["ready", "not ready"]
    ready: bool
    indexer: Literal["ok", "cold_start"] | None = None
    reason: str | None = None
    detail: str | None = None
    reorg: Halt | None = None
    stale_after_ms: int | None = None
    indexer_stale: bool
    worker_alive: bool | None
    last_indexed_ledger: int | None
    observed_tip_ledger: int | None
    ledgers_behind: int | None
    estimated_lag_seconds: int | None
    seconds_since_update: int | None


@get("/health")
async def health() -> Response[bytes]:
    return json_response(Health("ok"))


@get("/api/v1/status")
async def status(request: HttpRequest) -> Response[bytes]:
    return json_response(await backend_of(request).status())


@get("/ready")
async def ready(request: HttpRequest) -> Response[bytes]:
    backend = backend_of(request)
    readiness = _readiness(await _status_or_reason(backend), backend.settings)
    return json_response(readiness, 200 if readiness.ready else 503)


@get("/metrics")
async def metrics(request: HttpRequest) -> Response[bytes]:
    backend = backend_of(request)
    found = await _status_or_reason(backend)
    body = exposition(None if isinstance(found, str) else found, backend.streams)
    return Response(body, media_type=CONTENT_TYPE_PLAIN_0_0_4.removesuffix("; charset=utf-8"))


async def _status_or_reason(backend: Backend) -> Status | str:
    try:
        async with asyncio.timeout(backend.settings.ready_timeout):
            return await backend.status()
    except TimeoutError:
        return "postgres_timeout"
    except psycopg.Error as error:
        return "postgres_unreachable" if is_passing(error) else "postgres_error"


def _readiness(found: Status | str, settings: ApiSettings) -> Readiness:
    """Each figure is that of the contract which is worst off."""
    status = None if isinstance(found, str) else found
    begun = [each for each in (status.polled if status else []) if each.to_ledger is not None]
    behind = max((each.lag for each in begun if each.lag is not None), default=None)
    idle = max((each.seconds_since_poll for each in begun if each.seconds_since_poll is not None), default=None)
    stale = idle is not None and idle > settings.stale_after
    reason, detail = (found, None) if isinstance(found, str) else _trouble(found)
    reason = reason or ("indexer_stale" if stale else None)
    reorg = status.reorg if status else None
    return Readiness(
        status="not ready" if reason else "ready",
        ready=not reason,
        indexer=None if reason else "ok" if begun else "cold_start",
        reason=reason,
        detail=detail,
        reorg=Halt(reorg.detected_at, None, reorg.ledger, reorg.detail) if reorg else None,
        stale_after_ms=round(settings.stale_after * 1000) if stale else None,
        indexer_stale=stale,
        worker_alive=status.worker_alive if status else None,
        last_indexed_ledger=min((each.to_ledger for each in begun if each.to_ledger is not None), default=None),
        observed_tip_ledger=status.latest_ledger if status else None,
        ledgers_behind=behind,
        estimated_lag_seconds=None if behind is None else round(behind * settings.ledger_close_time),
        seconds_since_update=idle,
    )


def _trouble(status: Status) -> tuple[str | None, str | None]:
    """The first reason that indexing is not going on, and a sentence about it."""
    if status.reorg:
        return "reorg_detected", status.reorg.detail
    for contract in status.polled:
        for gap in contract.open_gaps:
            return "history_gap", f"{contract.contract_id} lacks ledgers {gap.from_ledger}-{gap.to_ledger}."
    for contract in status.polled:
        if contract.error:
            return "rpc_failing", contract.error
    for projection in status.projections:
        if projection.error and not all(each.dropped for each in projection.deployments):
            return "projection_halted", f"The projection {projection.name} has halted. /api/v1/status says why."
    return None, None


HANDLERS = [health, status, ready, metrics]
OPERATIONS = [
    Operation("/api/v1/status", "Coverage, gaps, checkpoints, lag, quarantine and halts", Status, tag="operations"),
    Operation("/health", "Whether the process is up", Health, tag="operations"),
    Operation("/ready", "Whether its data is being kept current", Readiness, tag="operations", others={503: Readiness}),
    Operation("/metrics", "Prometheus metrics", str, tag="operations", media_type="text/plain"),
]
