"""Whether Postgres and the RPC answer. Anyone may ask, so a check is reused, and gives no error's own text."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Literal

import psycopg
from msgspec import Struct

from ledgerfold.api.settings import ApiSettings
from ledgerfold.indexer.archive.recorder import Recorder
from ledgerfold.indexer.archive.settings import ArchiveSettings
from ledgerfold.indexer.stellar.rpc import Rpc, RpcError
from ledgerfold.schema.database import Database

REUSED_FOR = 5.0


class Dependency(Struct, rename="camel", omit_defaults=True):
    status: Literal["ok", "degraded", "error"]
    latency_ms: int
    error: Literal["timeout", "unreachable", "not_configured"] | None = None


class Dependencies(Struct):
    postgres: Dependency
    rpc: Dependency


class _RpcHealth(Struct):
    status: str


class DependencyCheck:
    def __init__(self, database: Database, settings: ApiSettings) -> None:
        self._database, self._settings = database, settings
        # Its calls are counted but not archived, so that the API's role needs no right to add evidence.
        self.recorder = Recorder(database, ArchiveSettings(enabled=False))
        self._turn = asyncio.Lock()
        self._found: Dependencies | None = None
        self._checked_at = 0.0

    async def __call__(self) -> Dependencies:
        async with self._turn:
            if not self._found or time.monotonic() - self._checked_at >= REUSED_FOR:
                self._found = Dependencies(*await asyncio.gather(self._timed(self._postgres), self._rpc()))
                self._checked_at = time.monotonic()
            return self._found

    async def _postgres(self) -> bool:
        async with self._database.transaction():  # which takes a round trip to begin
            return True

    async def _rpc(self) -> Dependency:
        if not self._settings.rpc:
            return Dependency("error", 0, "not_configured")
        async with Rpc(self._settings.rpc, self.recorder) as rpc:
            return await self._timed(lambda: _is_healthy(rpc))

    async def _timed(self, is_healthy: Callable[[], Awaitable[bool]]) -> Dependency:
        began = time.monotonic()

        def ms() -> int:
            return round((time.monotonic() - began) * 1000)

        try:
            async with asyncio.timeout(self._settings.ready_timeout):
                return Dependency("ok" if await is_healthy() else "degraded", ms())
        except TimeoutError:
            return Dependency("error", ms(), "timeout")
        except (psycopg.Error, RpcError):
            return Dependency("error", ms(), "unreachable")


async def _is_healthy(rpc: Rpc) -> bool:
    reply = await rpc.call("getHealth")
    try:
        return rpc.parse(reply, _RpcHealth).status == "healthy"
    except RpcError as error:
        if error.code is None:
            raise
        return False  # a node that has fallen behind says so in a JSON-RPC error
