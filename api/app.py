"""The routes, inside the policy."""

from typing import NoReturn

from litestar import Litestar
from litestar.datastructures import State

from ledgerfold.api import openapi
from ledgerfold.api.backend import Backend, HttpRequest
from ledgerfold.api.policy import App, Policy
from ledgerfold.api.routes import docs, events, models, probes


def create_app(backend: Backend) -> App:
    operations = [*events.OPERATIONS, *models.operations(backend.declared), *probes.OPERATIONS]
    routes = Litestar(
        [*events.HANDLERS, *models.HANDLERS, *probes.HANDLERS, *docs.HANDLERS],
        state=State({"backend": backend, "openapi": openapi.document(operations)}, deep_copy=False),
        exception_handlers={Exception: _leave_to_policy},
        openapi_config=None,
        logging_config=None,
        debug=False,
    )
    return Policy(routes, backend.settings.cors_origins)


def _leave_to_policy(request: HttpRequest, error: Exception) -> NoReturn:
    raise error
