"""Connections to Postgres."""

import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeAlias, TypeVar

import msgspec
import psycopg
from psycopg.abc import Buffer, Params, QueryNoTemplate
from psycopg.adapt import Loader
from psycopg_pool import AsyncConnectionPool

Connection: TypeAlias = psycopg.AsyncConnection[tuple[Any, ...]]
T = TypeVar("T")


class Fenced(Exception):
    """Another writer has committed since this one read its revision."""


class _WholeNumber(Loader):
    """Every `numeric` that we store is an integer."""

    def load(self, data: Buffer) -> int:
        return int(bytes(data))


async def _configure(connection: Connection) -> None:
    connection.adapters.register_loader("numeric", _WholeNumber)
    await connection.execute("set time zone 'UTC'")


class Database:
    """A pool that opens at once and connects in the background, so an absent server is retried, not fatal."""

    def __init__(self, conninfo: str, *, role: str = "ledgerfold", size: int = 10, timeout: float = 5) -> None:
        self.conninfo = conninfo
        self.name = f"{role} {secrets.token_hex(4)}"  # by which another process can find this one's connections
        self._options: dict[str, Any] = {
            "autocommit": True,
            "prepare_threshold": None,  # a pooler in transaction mode would lose prepared statements
            "client_encoding": "utf8",
            "connect_timeout": max(2, round(timeout)),
            "application_name": self.name,
        }
        self._pool: AsyncConnectionPool[Connection] = AsyncConnectionPool(
            conninfo,
            kwargs=self._options,
            configure=_configure,
            min_size=1,
            max_size=size,
            timeout=timeout,
            reconnect_timeout=2,  # the pool's own back-off is unbounded; a new request starts it afresh
            open=False,
        )

    async def __aenter__(self) -> "Database":
        await self._pool.open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._pool.close(timeout=1)

    async def connect(self) -> Connection:
        """A connection outside the pool, which the caller closes. It fails with the server's own reason."""
        connection = await psycopg.AsyncConnection.connect(self.conninfo, **self._options)
        try:
            await _configure(connection)
        except BaseException:
            await connection.close()
            raise
        return connection

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        async with self._pool.connection() as connection:
            try:
                yield connection
            except psycopg.OperationalError:
                if connection.broken:  # most likely a restart, which broke the idle ones too
                    await self._pool.check()
                raise

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        async with self.connection() as connection, connection.transaction():
            yield connection

    async def rows(
        self, query: QueryNoTemplate, params: Params | None = None, *, binary: bool = False
    ) -> list[tuple[Any, ...]]:
        """Runs one statement on its own, and returns its rows if it has any."""
        async with self.connection() as connection:
            cursor = await connection.execute(query, params, binary=binary)
            return await cursor.fetchall() if cursor.description else []

    async def document(self, shape: type[T], query: QueryNoTemplate, params: Sequence[object] | None = None) -> T:
        """Runs a statement that returns one JSON text, which is how several tables are read at one instant."""
        [(text,)] = await self.rows(query, params)
        return msgspec.json.decode(text, type=shape)


def reason_of(error: psycopg.Error) -> str:
    """One line for an operator. Postgres and libpq never repeat a password in these."""
    return (str(error).splitlines() or [type(error).__name__])[0]


def is_passing(error: psycopg.Error) -> bool:
    """Whether it is a lost connection, a shutdown or a deadlock, rather than a refusal of what was asked."""
    return isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08")[:2] in ("08", "40", "57")
