"""Read your own write: with `minLedger=N`, a read waits until what it shows has reached that ledger."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from litestar.utils import normalize_path

from ledgerfold.api.asgi import App, Message, Receive, Send
from ledgerfold.api.backend import Backend
from ledgerfold.api.errors import ApiError
from ledgerfold.api.parameters import CONTRACT, MIN_LEDGER, query_of
from ledgerfold.indexer.coverage import ALL, MARKETS
from ledgerfold.indexer.stellar.position import last_whole_ledger
from ledgerfold.readmodel.announcing import whole_through
from ledgerfold.readmodel.deployments import deployments
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.state import State

_NAME = MIN_LEDGER.name.encode()

# The last whole ledger of each thing that a route shows, given its contract. It is 0 or less for one not yet begun.
Reach: TypeAlias = Callable[[State, str | None], list[int]]


class Waiting:
    """Waiters share the state that the process reads at each commit, so they cost no query and hold no connection."""

    def __init__(self, app: App, backend: Backend) -> None:
        self._app, self._states, self._streams = app, backend.states, backend.streams
        self._patience, self._room = backend.settings.min_ledger_wait, backend.settings.max_waiters
        self._projections = backend.projections
        self._own_routes = {
            re.compile(re.sub(r"\{\w+\}", "[^/]+", route.path.replace(".", r"\."))): partial(_folded, projection.name)
            for projection in backend.projections
            for route in projection.routes
        }

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if _NAME in scope["query_string"] and scope["method"] == "GET":
            await self._wait(scope)
            # It has no bearing on the answer, so all ledgers share one cached body.
            pairs = scope["query_string"].split(b"&")
            scope["query_string"] = b"&".join(pair for pair in pairs if pair.partition(b"=")[0] != _NAME)
        await self._app(scope, receive, send)

    async def _wait(self, scope: Message) -> None:
        query = query_of(scope)
        wanted, path = MIN_LEDGER.read(query), normalize_path(scope["path"])
        own = (each for route, each in self._own_routes.items() if route.fullmatch(path))
        reach = next(own, None) or _reach_of(path, self._projections)
        if not (wanted and reach):
            return
        contract = CONTRACT.read(query)

        def reached(state: State) -> int:
            return min(reach(state, contract), default=wanted)

        if (ledger := reached(await self._states.fresh())) >= wanted:
            return
        if not self._room:
            raise _refusal("TOO_MANY_WAITERS", "This server has as many reads waiting as it allows.", wanted, ledger)
        self._room -= 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._patience):
                    while reached(self._states.latest) < wanted and not self._streams.closing:
                        await self._streams.upcoming().wait()
        finally:
            self._room += 1
        if (ledger := reached(await self._states.fresh())) < wanted:
            raise _refusal("LEDGER_NOT_REACHED", f"Ledger {wanted} has not been reached yet.", wanted, ledger)


def _refusal(code: str, reason: str, wanted: int, ledger: int) -> ApiError:
    progress = f"What this route reads is folded through ledger {ledger}." if ledger > 0 else "Nothing is folded yet."
    details = {"minLedger": wanted, "foldedLedger": ledger if ledger > 0 else None}
    return ApiError(503, f"{reason} {progress}", code=code, headers={"retry-after": "1"}, details=details)


def _reach_of(path: str, projections: Sequence[Projection]) -> Reach | None:
    """None for a route that shows nothing of the chain's ledgers."""
    match path.removeprefix("/frontend").split("/")[1:]:
        case ["api", "v1", "models", projection, *_]:
            return partial(_folded, projection)
        case ["api", "v1", "events" | "digest", *_]:
            return partial(_logged, projections)
        case ["api", "v1", "status"] | ["ready"]:
            return _everything
        case ["api", "v1" | "auth" | "cron", *_]:
            return None
        case ["api", *_]:
            return partial(_folded, "dao")
    return None


def _logged(projections: Sequence[Projection], state: State, contract: str | None) -> list[int]:
    return [last_whole_ledger(whole_through(projections, state, contract))]


def _folded(projection: str, state: State, contract: str | None) -> list[int]:
    """Empty if the projection does not fold that contract, which is for the route to say."""
    watches = [each for each in deployments(state.coverage, projection) if each.contract != MARKETS]
    choices = (contract, ALL) if contract else [each.contract for each in sorted(watches, key=lambda w: not w.polled)]
    bound = {each.contract for each in watches}
    return [_checkpoint(state, projection, each) for each in choices if each in bound][:1]


def _everything(state: State, contract: str | None) -> list[int]:
    polled = [each for each in state.coverage.watches.values() if each.polled]
    folds = [_checkpoint(state, name, each.contract) for each in polled for name in each.projections]
    return folds or _logged((), state, None)


def _checkpoint(state: State, projection: str, contract: str) -> int:
    return last_whole_ledger(state.folded_through(projection, contract))
