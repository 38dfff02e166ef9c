"""The backend and its routes. Both are made anew when the database is replaced, so nothing cached outlives it."""

from collections.abc import Awaitable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import NoReturn

import structlog

from ledgerfold.api.app import create_app
from ledgerfold.api.asgi import Message, Receive, Send
from ledgerfold.api.backend import Backend
from ledgerfold.api.settings import ApiSettings
from ledgerfold.readmodel.projection import Projection
from ledgerfold.schema.tasks import first_of

logger = structlog.get_logger()


class Site:
    def __init__(self, conninfo: str, projections: Sequence[Projection], settings: ApiSettings) -> None:
        self._new_backend = partial(Backend, conninfo, projections, settings)
        self._opened = AsyncExitStack()

    async def __aenter__(self) -> None:
        await self._open()

    async def __aexit__(self, *exception: object) -> None:
        await self._opened.aclose()

    def answer(self, scope: Message, receive: Receive, send: Send) -> Awaitable[None]:
        return self._app(scope, receive, send)

    async def keep(self) -> NoReturn:
        """A backend is closed only after its jobs, which use it, have ended."""
        while True:
            async with AsyncExitStack() as retired:
                await first_of(self._backend.run(), self._until_renewed(retired))

    async def _until_renewed(self, retired: AsyncExitStack) -> None:
        """The next backend takes requests at once, since the last one's jobs may be slow to end."""
        await self._backend.database.replaced.wait()
        logger.warning("The database was replaced; starting afresh", action="database_replaced")
        retired.push_async_exit(self._opened.pop_all())
        await self._open()

    async def _open(self) -> None:
        backend = self._new_backend()
        app = create_app(backend)
        await self._opened.enter_async_context(backend.opened())
        self._backend, self._app = backend, app
