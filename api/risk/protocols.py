"""The registry's public reads. Any page may make them."""

import math
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from urllib.parse import unquote

from litestar import Response, get
from litestar.exceptions import NotFoundException

from ledgerfold.api.backend import HttpRequest, backend_of, json_response, state_of
from ledgerfold.api.bodies import Kept
from ledgerfold.api.caching import shared_for
from ledgerfold.api.dao.forms import number_parameter
from ledgerfold.api.dialects import Dialect, Limit
from ledgerfold.api.errors import ApiError, BareError
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import DEFAULT_LIMIT, LIMIT, ORDER, Parameter, query_of, where
from ledgerfold.api.risk import shapes
from ledgerfold.indexer.coverage import SCORING
from ledgerfold.readmodel.risk import queries
from ledgerfold.readmodel.risk.health import health_of, stale_minutes
from ledgerfold.readmodel.risk.queries import Market, Registry
from ledgerfold.readmodel.risk.scoring import METHODOLOGIES
from ledgerfold.readmodel.risk.unscored import CoverageList, unscored

DIALECT = Dialect(
    paths="/api/v1/(protocols|protocol/.+|coverage|health)",
    methods=("GET", "HEAD", "OPTIONS"),
    cors=(
        (b"access-control-allow-origin", b"*"),
        (b"access-control-allow-methods", b"GET, OPTIONS"),
        (b"access-control-allow-headers", b"content-type"),
    ),
    preflight=((b"access-control-max-age", b"86400"), (b"cache-control", shared_for(86_400).encode())),
    limit=Limit.BUCKET,
    failure="Internal server error",
)

_NEXT_RUN = 255  # the fewest seconds from one run to the next: five minutes, less a scheduler's jitter
_SHORTEST, _LONGEST, _SETTLED = 10, 45, 3600  # seconds in a shared cache

_ID_WITH_SLASH = re.compile(rb"/protocol/+([^/]*%2f[^/]*)", re.IGNORECASE)
_VERSIONS = [str(each) for each in METHODOLOGIES]
_METHODOLOGY = Parameter(
    "methodology",
    " or ".join(_VERSIONS),
    lambda text: int(where(_VERSIONS.__contains__)(text)),
    {"type": "integer", "enum": list(METHODOLOGIES)},
)
_ID = Parameter("id", "a market's id", str, {"type": "string"}, place="path")
_CURSOR, _OBSERVATION = number_parameter("cursor"), number_parameter("observation", "path")
_ORDER = Parameter("order", ORDER.expected, ORDER.parse, ORDER.schema | {"default": "desc"})


@get("/api/v1/protocols", kept=Kept.UNTIL_COMMIT)
async def protocols(request: HttpRequest) -> Response[bytes]:
    registry = await registry_of(request)
    standings = await queries.standings(registry)
    body = shapes.Protocols(registry.methodology, [shapes.protocol_of(each) for each in standings])
    return json_response(body, cache=_until_next_run([each.market for each in standings]))


@get("/api/v1/protocol/{id:str}", kept=Kept.UNTIL_COMMIT)
async def protocol(request: HttpRequest) -> Response[bytes]:
    market, registry = _market_id(request), await registry_of(request)
    if not (found := await queries.standings(registry, market)):
        raise _unknown(market)
    [standing] = found
    runs = await queries.recent_runs(registry, standing.market)
    body = shapes.detail_of(standing, [shapes.run_of(each, registry.methodology) for each in runs])
    return json_response(body, cache=_until_next_run([standing.market]))


@get("/api/v1/protocol/{id:str}/history", kept=Kept.UNTIL_REVISION)
async def history(request: HttpRequest) -> Response[bytes]:
    market, query = _market_id(request), query_of(request.scope)
    page = LIMIT.read(query) or DEFAULT_LIMIT, _CURSOR.read(query), _ORDER.read(query) != "asc"
    registry = await registry_of(request)
    runs = await queries.history(registry, market, *page)
    if not runs and not await queries.was_ever_listed(registry.database, market):
        raise _unknown(market)
    items = [shapes.run_of(each, registry.methodology) for each in runs]
    body = shapes.ProtocolHistory(registry.methodology, items, str(runs[-1].observation) if runs else None)
    return json_response(body, cache=shared_for(_SHORTEST))


@get("/api/v1/protocol/{id:str}/observations/{observation:str}", kept=Kept.UNTIL_REVISION)
async def observation(request: HttpRequest) -> Response[bytes]:
    market, number = _market_id(request), _OBSERVATION.check(request.path_params["observation"])
    database, methodology = backend_of(request).database, _methodology(request)
    if seen := await queries.observation(database, market, number):
        return json_response(shapes.observation_of(seen, number, methodology), cache=shared_for(_SETTLED))
    if await queries.was_ever_listed(database, market):
        raise ApiError(404, "Observation not found", details={"id": market})
    raise _unknown(market)


@get("/api/v1/protocol/{id:str}/{rest:path}")
async def beneath_a_market(request: HttpRequest) -> None:
    """The router decodes a path before it splits it, so this is where an id with `%2F` in it arrives."""
    _market_id(request)
    raise NotFoundException


@get("/api/v1/coverage", kept=Kept.UNTIL_COMMIT)
async def coverage(request: HttpRequest) -> Response[bytes]:
    registered = await queries.markets(await registry_of(request))
    return json_response(CoverageList(unscored([each.id for each in registered])), cache=shared_for(_SETTLED))


@get("/api/v1/health")
async def health(request: HttpRequest) -> Response[bytes]:
    settings, markets = backend_of(request).settings.registry, await queries.markets(await registry_of(request))
    now = datetime.now(UTC)
    staleness = [stale_minutes(each.last_success.run_at if each.last_success else None, now) for each in markets]
    status = health_of(staleness, settings.stale_minutes, settings.down_multiplier)
    body = shapes.RegistryHealth(status, settings.stale_minutes, [*map(shapes.health_of_market, markets, staleness)])
    return json_response(body, 200 if status == "healthy" else 503)


async def registry_of(request: HttpRequest) -> Registry:
    methodology = _methodology(request)
    return Registry(backend_of(request).reads, (await state_of(request)).build(SCORING), methodology)


def _methodology(request: HttpRequest) -> int:
    return _METHODOLOGY.read(query_of(request.scope)) or backend_of(request).settings.registry.methodology


def _market_id(request: HttpRequest) -> str:
    if slashed := _ID_WITH_SLASH.search(request.scope["raw_path"]):
        raise _unknown(unquote(slashed[1]))
    market: str = request.path_params["id"]
    if not market.isprintable():  # Postgres takes no NUL
        raise _unknown(market)
    return market


def _unknown(market: str) -> ApiError:
    return ApiError(404, "Protocol not found", details={"id": market})


def _until_next_run(markets: Sequence[Market]) -> str:
    """So that a shared cache hides a newer run for the shortest time at most."""
    now = time.time()
    left = (each.last_run.run_at.timestamp() + _NEXT_RUN - now if each.last_run else 0 for each in markets)
    return shared_for(min(max(math.floor(min(left, default=0)), _SHORTEST), _LONGEST))


_operation = partial(Operation, tag="risk", error=BareError)
_of_market = partial(_operation, others={404: shapes.UnknownProtocol})

HANDLERS = [protocols, protocol, history, observation, beneath_a_market, coverage, health]
OPERATIONS = [
    _operation("/api/v1/protocols", "Every market, safest first", shapes.Protocols, [_METHODOLOGY]),
    _of_market(
        "/api/v1/protocol/{id}", "A market's score, factors and newest runs", shapes.ProtocolDetail, [_ID, _METHODOLOGY]
    ),
    _of_market(
        "/api/v1/protocol/{id}/history",
        "A market's runs, with each factor",
        shapes.ProtocolHistory,
        [_ID, _METHODOLOGY, _ORDER, _CURSOR, LIMIT],
    ),
    _of_market(
        "/api/v1/protocol/{id}/observations/{observation}",
        "The raw state behind a score",
        shapes.OkObservation | shapes.FailedObservation,
        [_ID, _OBSERVATION, _METHODOLOGY],
    ),
    _operation("/api/v1/coverage", "Markets that were assessed and cannot be scored", CoverageList),
    _operation(
        "/api/v1/health", "Whether every score is current", shapes.RegistryHealth, others={503: shapes.RegistryHealth}
    ),
]
