"""How a page is rendered, and how a page's request fails.

    @get("/events")
    async def events(request: HttpRequest) -> Response[str]:
        return render(request, "events.html", items=await ...)

A handler refuses by raising ApiError, as any route does, and the visitor gets an error page with that status.
"""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from litestar import Response
from litestar.handlers import HTTPRouteHandler

from ledgerfold.api.backend import Backend, HttpRequest, backend_of
from ledgerfold.api.caching import Cache
from ledgerfold.api.console import assets
from ledgerfold.api.console.filters import FILTERS
from ledgerfold.api.dialects import Dialect, Limit
from ledgerfold.indexer.coverage import MARKETS, SCORING
from ledgerfold.readmodel.deployments import deployments

PATIENCE = 1.5  # seconds, for a page that can do without the database. Its visitor wants to hear of an outage at once


class Parts(NamedTuple):
    """Which of the optional parts are configured."""

    dao: bool
    registry: bool
    archive: bool


def parts_of(backend: Backend) -> Parts:
    """From the last state that was read, so that it needs no database."""
    settings, state = backend.settings, getattr(backend.states, "latest", None)
    scores = state.build(SCORING) if state else None
    return Parts(
        dao=bool(settings.contract_ids or (state and deployments(state.coverage, "dao"))),
        registry=bool(settings.registry.cycle_budget or (scores and MARKETS in scores.checkpoints)),
        archive=bool(settings.keys),  # without a key, nobody could open it
    )


def url(path: str, /, *segments: object, **query: object) -> str:
    """Segments and values are quoted, so they may be any text. A parameter that is None or empty is left out."""
    asked = urlencode({name: value for name, value in query.items() if value not in (None, "")}, doseq=True)
    return "/".join([path, *(quote(str(each), safe="") for each in segments)]) + (f"?{asked}" if asked else "")


_templates = Environment(
    loader=PackageLoader("ledgerfold.api.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= FILTERS
_templates.globals |= {"url": url, "asset": assets.address_of}


def render(request: HttpRequest, template: str, status: int = 200, /, **values: object) -> Response[str]:
    """Beside `values`, a template has `path`, `query` (the first value of each parameter) and `parts`."""
    query = {name: request.query_params[name] for name in request.query_params}
    html = _html(backend_of(request), template, {"path": request.scope["path"], "query": query, **values})
    return Response(html, status_code=status, media_type="text/html", headers={"cache-control": Cache.NO_STORE.value})


def see_other(path: str) -> Response[str]:
    headers = {"location": path, "cache-control": Cache.NO_STORE.value}
    return Response("", status_code=303, media_type="text/plain", headers=headers)


def _html(backend: Backend, template: str, values: Mapping[str, object]) -> str:
    return _templates.get_template(template).render({"parts": parts_of(backend), **values})


def dialects(backend: Backend, pages: Sequence[HTTPRouteHandler]) -> list[Dialect]:
    paths = "|".join(_pattern(path) for page in pages for path in page.paths)
    return [assets.DIALECT, Dialect(paths, limit=Limit.PAGES, error_page=partial(_error_page, backend))]


def _pattern(route: str) -> str:
    return re.sub(r"\{\w+:(\w+)\}", lambda parameter: ".+" if parameter[1] == "path" else "[^/]+", route)


def _error_page(backend: Backend, status: int, message: str, correlation_id: str) -> str:
    error = {"status": HTTPStatus(status), "message": message, "correlation_id": correlation_id}
    return _html(backend, "error.html", {"path": "", "query": {}, **error})
