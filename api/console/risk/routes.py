"""The registry, a market's page, and the page of a market that cannot be scored."""

import asyncio
from functools import partial

import psycopg
import structlog
from litestar import Response, get
from litestar.response import Redirect

from ledgerfold.api.backend import HttpRequest, backend_of, state_of
from ledgerfold.api.console.pages import PATIENCE, render, url
from ledgerfold.api.console.risk import chart
from ledgerfold.api.console.risk.listing import COVERAGE, LONGEST_SEARCH, SORTS, View, freshness, groups_of, statuses_of
from ledgerfold.api.errors import ApiError
from ledgerfold.api.parameters import query_of
from ledgerfold.indexer.coverage import SCORING
from ledgerfold.readmodel.risk import queries
from ledgerfold.readmodel.risk.queries import Registry, Standing
from ledgerfold.readmodel.risk.scoring import METHODOLOGIES
from ledgerfold.readmodel.risk.unscored import unscored
from ledgerfold.schema.database import reason_of

logger = structlog.get_logger()


@get("/registry")
async def registry(request: HttpRequest) -> Response[str]:
    standings = await _standings(request)
    assessed = unscored([each.market.id for each in standings or ()])
    statuses = statuses_of(assessed)
    view = View.of(query_of(request.scope), statuses)
    return render(
        request,
        "risk/registry.html",
        standings=standings,
        view=view,
        groups=groups_of(view, standings or (), assessed),
        statuses=statuses,
        sorts=SORTS,
        longest_search=LONGEST_SEARCH,
        **_context(request),
    )


@get("/protocol/{id:str}")
async def protocol(request: HttpRequest) -> Response[str]:
    name, scores = request.path_params["id"], await _registry(request)
    if not name.isprintable() or not (found := await queries.standings(scores, name)):  # Postgres takes no NUL
        raise ApiError(404, "The registry has no such market.")
    [standing] = found
    runs = await queries.recent_runs(scores, standing.market)
    return render(
        request,
        "risk/protocol.html",
        standing=standing,
        runs=runs,
        rescored=chart.rescored(runs[::-1], scores.methodology),
        published=chart.published(runs[::-1]),
        spec_of=chart.spec_of,
        **_context(request),
    )


@get("/coverage")
async def coverage() -> Redirect:
    return Redirect(url("/registry", status="not-scored"), status_code=308)


@get("/coverage/{id:str}")
async def coverage_entry(request: HttpRequest) -> Response[str]:
    name = request.path_params["id"]
    if any(each.market.id == name for each in await _standings(request) or ()):
        return Redirect(url("/protocol", name), status_code=307)  # not for good: a market can be dropped again
    if not (entry := next((each for each in unscored() if each.id == name), None)):
        raise ApiError(404, "The coverage list has no such market.")
    return render(request, "risk/coverage.html", entry=entry, label=COVERAGE[entry.status])


@get("/about")
async def about(request: HttpRequest) -> Response[str]:
    return render(request, "risk/about.html", stale_minutes=backend_of(request).settings.registry.stale_minutes)


async def _standings(request: HttpRequest) -> list[Standing] | None:
    """None when the database fails, which the coverage list can do without."""
    try:
        async with asyncio.timeout(PATIENCE):
            return await queries.standings(await _registry(request))
    except (psycopg.Error, TimeoutError) as error:
        reason = reason_of(error) if isinstance(error, psycopg.Error) else "timeout"
        logger.warning("A page went without its scores", action="database_failed", reason=reason)
        return None


async def _registry(request: HttpRequest) -> Registry:
    return Registry(backend_of(request).reads, (await state_of(request)).build(SCORING), _methodology(request))


def _methodology(request: HttpRequest) -> int:
    """Where the API refuses a bad value, a page takes the default."""
    asked = query_of(request.scope).get("methodology", [""])[0]
    default = backend_of(request).settings.registry.methodology
    return next((each for each in METHODOLOGIES if str(each) == asked), default)


def _context(request: HttpRequest) -> dict[str, object]:
    """`in_links` is each methodology as a link names it, which is not at all for the default."""
    settings = backend_of(request).settings.registry
    return {
        "methodology": _methodology(request),
        "in_links": {each: None if each == settings.methodology else each for each in METHODOLOGIES},
        "freshness": partial(freshness, threshold=settings.stale_minutes),
    }


HANDLERS = [registry, protocol, coverage, coverage_entry, about]
