"""Running a cycle on demand, for a scheduler outside."""

import asyncio
from contextlib import suppress

import msgspec
import structlog
from litestar import Response, post

from ledgerfold.api.asgi import header
from ledgerfold.api.backend import Backend, HttpRequest, backend_of, json_response
from ledgerfold.api.dialects import Dialect, Limit
from ledgerfold.api.errors import ApiError, BareError
from ledgerfold.api.keys import bearer_token, find_key
from ledgerfold.api.openapi import Operation
from ledgerfold.indexer.coverage import MARKETS, SCORING
from ledgerfold.indexer.markets.cycles import PATIENCE, NoCycle, Report, request_cycle
from ledgerfold.readmodel.state import State

logger = structlog.get_logger()

_PATH, _FAILURE = "/api/cron/run-indexer", "Indexer run failed"
_FOLD_PATIENCE = 5.0  # seconds

DIALECT = Dialect(paths=_PATH, methods=("POST",), cors=(), limit=Limit.NONE, failure=_FAILURE)


class CycleReport(Report, kw_only=True):
    triggered: bool


@post(_PATH)
async def run_indexer(request: HttpRequest) -> Response[bytes]:
    backend = backend_of(request)
    settings = backend.settings.registry
    if not (key := settings.cron_key):
        raise ApiError(500, "Cron trigger not configured")
    if not find_key([key], bearer_token(header(request.scope["headers"], b"authorization"))):
        raise ApiError(401, "Unauthorized", headers={"www-authenticate": "Bearer"})
    try:
        report = await request_cycle(backend.database, max(PATIENCE, 2 * settings.cycle_budget))
    except NoCycle as error:
        logger.error("A cycle was asked for and did not run", action="no_cycle", reason=str(error))
        raise ApiError(500, _FAILURE) from None
    with suppress(TimeoutError):  # the cycle ran all the same, and the status says why its fold is behind
        await asyncio.wait_for(_until_folded(backend), _FOLD_PATIENCE)
    return json_response({"triggered": True, **msgspec.json.decode(report)})


async def _until_folded(backend: Backend) -> None:
    """So that the caller's next read shows this cycle."""
    observed = (await backend.states.fresh()).coverage.observed
    while True:
        changed = backend.streams.upcoming()
        if _folded(await backend.states.fresh()) >= observed:
            return
        await changed.wait()


def _folded(state: State) -> int:
    checkpoint = build.checkpoints.get(MARKETS) if (build := state.build(SCORING)) else None
    return checkpoint.span.last_ledger if checkpoint else 0


HANDLERS = [run_indexer]
OPERATIONS = [
    Operation(_PATH, "Observe every market now", CycleReport, tag="risk", method="post", error=BareError, bearer=True)
]
