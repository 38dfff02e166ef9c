"""Which DAO a request is about, and which kind of client asks."""

from typing import NamedTuple

from ledgerfold.api.backend import HttpRequest, backend_of, state_of
from ledgerfold.api.parameters import Parameter, query_of
from ledgerfold.indexer.coverage import Watch
from ledgerfold.readmodel.builds import Build
from ledgerfold.readmodel.dao.queries.reader import Reader
from ledgerfold.readmodel.deployments import deployments
from ledgerfold.readmodel.state import State

CONTRACT = Parameter("contract", "a DAO's contract id; the first one configured if left out", str, {"type": "string"})


class Scope(NamedTuple):
    """One that is unknown or not yet folded has no watch or no build, and reads as empty."""

    state: State
    watch: Watch | None
    build: Build | None


async def scope_of(request: HttpRequest) -> Scope:
    wanted = CONTRACT.read(query_of(request.scope))
    state = await state_of(request)
    watch = next((each for each in deployments(state.coverage, "dao") if wanted in (None, each.contract)), None)
    return Scope(state, watch, state.build("dao"))


async def reader_of(request: HttpRequest) -> Reader:
    scope = await scope_of(request)
    return Reader(backend_of(request).statements, scope.build, scope.watch)


def is_frontend(request: HttpRequest) -> bool:
    """The same handlers are mounted under /frontend, where a few shapes are those that ourdao-frontend expects."""
    return request.scope["path"].startswith("/frontend/")
