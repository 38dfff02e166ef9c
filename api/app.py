"""The routes, inside the layers that hold for all of them."""

from typing import Any, NoReturn

from litestar import Litestar, Router
from litestar.datastructures import State

from ledgerfold.api import console, openapi, risk
from ledgerfold.api.asgi import App
from ledgerfold.api.backend import Backend, HttpRequest
from ledgerfold.api.console import pages
from ledgerfold.api.dao import routes as dao
from ledgerfold.api.delivery import Delivery
from ledgerfold.api.intake import Intake
from ledgerfold.api.policy import Policy
from ledgerfold.api.rates import RateLimits
from ledgerfold.api.routes import archive, digest, docs, events, models, own, probes
from ledgerfold.api.waiting import Waiting
from ledgerfold.schema import tracing


def create_app(backend: Backend) -> App:
    settings = backend.settings
    operations = [
        *events.OPERATIONS,
        *digest.OPERATIONS,
        *archive.OPERATIONS,
        *models.operations(backend.declared),
        *own.operations(backend.projections),
        *dao.OPERATIONS,
        *risk.OPERATIONS,
        *probes.OPERATIONS,
    ]
    mounted_twice = [*dao.HANDLERS, *probes.HANDLERS]
    frontend = Router("/frontend", route_handlers=mounted_twice)
    built_in: list[Any] = [
        *events.HANDLERS,
        *digest.HANDLERS,
        *archive.HANDLERS,
        *models.HANDLERS,
        *risk.HANDLERS,
        *docs.HANDLERS,
        *mounted_twice,
        frontend,
        *(console.HANDLERS if settings.console else []),
    ]
    routes = Litestar(
        [*built_in, *own.handlers(backend.projections, built_in)],
        state=State({"backend": backend, "openapi": openapi.document(operations)}, deep_copy=False),
        exception_handlers={Exception: _leave_to_policy},
        request_max_body_size=settings.body_limit,  # or its own 10 MB would hold beside ours
        openapi_config=None,
        logging_config=None,
        debug=False,
    )
    answering = Waiting(Delivery(routes, backend.bodies), backend)
    dialects = [*risk.DIALECTS, *(pages.dialects(backend, console.PAGES) if settings.console else [])]
    app = Policy(RateLimits(Intake(answering, settings), settings), settings, dialects)
    if tracing.tracer:
        from ledgerfold.api.tracing import Tracing  # it needs the otel extra

        return Tracing(app, routes, tracing.tracer)
    return app


def _leave_to_policy(request: HttpRequest, error: Exception) -> NoReturn:
    raise error
