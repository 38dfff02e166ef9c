"""Connections to Postgres."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeAlias, TypeVar

import msgspec
import psycopg
from psycopg.abc import Buffer, Params, QueryNoTemplate
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import ReadOnlySqlTransaction
from psycopg_pool import AsyncConnectionPool

Connection: TypeAlias = psycopg.AsyncConnection[tuple[Any, ...]]
T = TypeVar("T")

CLUSTER = "(select system_identifier from pg_control_system())"
TIMELINE = "case when not pg_is_in_recovery() then left(pg_walfile_name(pg_current_wal_lsn()), 8) end"
# While this stays the same, no commit is ever taken back.
HISTORY = f"concat_ws(' ', {CLUSTER}, {TIMELINE}, (select oid from pg_database where datname = current_database()))"
# A machine that is gone closes no socket, and the system's defaults would wait for it for up to two hours.
_KEEP_ALIVE = {"keepalives_idle": 5, "keepalives_interval": 5, "keepalives_count": 3, "tcp_user_timeout": 20_000}


class Fenced(Exception):
    """Another writer has committed since this one read its revision."""


class Replaced(psycopg.OperationalError):
    def __init__(self) -> None:
        super().__init__("another server has taken its place, and may lack the last commits")


class _ReadOnlyForNow(ReadOnlySqlTransaction, psycopg.OperationalError):
    """A server that is not yet promoted, or no longer the primary, is waited out like one that is away."""


class _WholeNumber(Loader):
    """Every `numeric` that we store is an integer."""

    def load(self, data: Buffer) -> int:
        return int(bytes(data))


class Database:
    """A pool that opens at once and connects in the background, so an absent server is retried, not fatal.

    It keeps to the history that it first meets. A promoted replica may lack commits that this process remembers, and
    gives their revisions, contract numbers and build ids out again, so no fence would notice. From then on everything
    here fails and `replaced` is set: the owner drops all that it built on this object, and starts with a new one.
    """

    def __init__(self, conninfo: str, *, role: str = "ledgerfold", size: int = 10, timeout: float = 5) -> None:
        self.conninfo = conninfo
        self.name = f"{role} {secrets.token_hex(4)}"  # by which another process can find this one's connections
        self.replaced = asyncio.Event()
        self._history: str | None = None
        given = conninfo_to_dict(conninfo)
        self._options: dict[str, Any] = {
            **{name: value for name, value in _KEEP_ALIVE.items() if name not in given},
            "autocommit": True,
            "prepare_threshold": None,  # a pooler in transaction mode would lose prepared statements
            "client_encoding": "utf8",
            "connect_timeout": max(2, round(timeout)),
            "application_name": self.name,
        }
        self._pool: AsyncConnectionPool[Connection] = AsyncConnectionPool(
            conninfo,
            kwargs=self._options,
            configure=self._configure,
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

    async def _configure(self, connection: Connection) -> None:
        connection.adapters.register_loader("numeric", _WholeNumber)
        await connection.execute("set time zone 'UTC'")
        await self.check_history(connection)

    async def check_history(self, connection: Connection) -> None:
        """For each connection, and again for each transaction, because a pooler can change servers under one."""
        [(history,)] = await (await connection.execute(f"select {HISTORY}")).fetchall()
        self.keep_to(history)

    def keep_to(self, history: str) -> None:
        self._history = self._history or history
        if history != self._history:
            self.replaced.set()
        if self.replaced.is_set():
            raise Replaced

    async def connect(self) -> Connection:
        """A connection outside the pool, which the caller closes. It fails with the server's own reason."""
        connection = await psycopg.AsyncConnection.connect(self.conninfo, **self._options)
        try:
            await self._configure(connection)
        except BaseException:
            await connection.close()
            raise
        return connection

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        if self.replaced.is_set():
            raise Replaced
        async with self._pool.connection() as connection:
            try:
                yield connection
            except ReadOnlySqlTransaction as error:
                await connection.close()  # the next may lead to the primary
                raise _ReadOnlyForNow(reason_of(error)) from error
            except psycopg.OperationalError:
                if connection.broken:  # most likely a restart, which broke the idle ones too
                    await self._pool.check()
                raise

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        async with self.connection() as connection, connection.transaction():
            await self.check_history(connection)
            yield connection

    async def run(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        """Unlike a block under `connection`, this work can be done again elsewhere if a replica fails at it."""
        async with self.connection() as connection:
            return await work(connection)

    async def rows(
        self, query: QueryNoTemplate, params: Params | None = None, *, binary: bool = False
    ) -> list[tuple[Any, ...]]:
        """Runs one statement on its own, and returns its rows if it has any."""

        async def fetch(connection: Connection) -> list[tuple[Any, ...]]:
            cursor = await connection.execute(query, params, binary=binary)
            return await cursor.fetchall() if cursor.description else []

        return await self.run(fetch)

    async def document(self, shape: type[T], query: QueryNoTemplate, params: Sequence[object] | None = None) -> T:
        """Runs a statement that returns one JSON text, which is how several tables are read at one instant."""
        [(text,)] = await self.rows(query, params)
        return msgspec.json.decode(text, type=shape)


def reason_of(error: psycopg.Error) -> str:
    """One line for an operator. Postgres and libpq never repeat a password in these."""
    return (str(error).splitlines() or [type(error).__name__])[0]


def is_passing(error: psycopg.Error) -> bool:
    """Whether it is a lost connection, a shutdown, a deadlock or a standby, rather than a refusal of what was asked."""
    if isinstance(error, ReadOnlySqlTransaction):
        return True
    return isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08")[:2] in ("08", "40", "57")
