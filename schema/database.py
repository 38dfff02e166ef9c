"""Connections to Postgres."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from decimal import Decimal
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

OLDEST_MAJOR = 15
CLUSTER = "(select system_identifier from pg_control_system())"
TIMELINE = "case when not pg_is_in_recovery() then left(pg_walfile_name(pg_current_wal_lsn()), 8) end"
# While this stays the same, no commit is ever taken back.
HISTORY = f"concat_ws(' ', {CLUSTER}, {TIMELINE}, (select oid from pg_database where datname = current_database()))"
# A machine that is gone closes no socket, and the system's defaults would wait for it for up to two hours.
_KEEP_ALIVE = {"keepalives_idle": 5, "keepalives_interval": 5, "keepalives_count": 3, "tcp_user_timeout": 20_000}
# What the code assumes, whatever the server, the database or the role has as its default.
# Each statement must see the commits before it, and a float must come back with all its digits.
_SETTINGS = """
    set time zone 'UTC'; set datestyle = 'ISO'; set intervalstyle = 'postgres'; set extra_float_digits = 1;
    set bytea_output = 'hex'; set standard_conforming_strings = on; set idle_session_timeout = 0;
    set default_transaction_isolation = 'read committed'"""
BEGIN = "begin isolation level read committed"  # said again, because a pooler keeps few of those settings
# By SQLSTATE or its class: a lost connection, a deadlock, a shutdown or a cancelled statement, a standby, and timeouts.
_PASSING = ("08", "40", "57", "25006", "25P03", "25P04", "55P03")


class Fenced(Exception):
    """Another writer has committed since this one read its revision."""


class Replaced(psycopg.OperationalError):
    def __init__(self) -> None:
        super().__init__("another server has taken its place, and may lack the last commits")


class _ReadOnlyForNow(ReadOnlySqlTransaction, psycopg.OperationalError):
    """A server that is not yet promoted, or no longer the primary, is waited out like one that is away."""


class _Numeric(Loader):
    """Every `numeric` that we store is an integer. A query can still give a fraction, such as a mean."""

    def load(self, data: Buffer) -> int | Decimal:
        try:
            return int(bytes(data))
        except ValueError:
            return Decimal(bytes(data).decode())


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
        connection.adapters.register_loader("numeric", _Numeric)
        await connection.set_isolation_level(psycopg.IsolationLevel.READ_COMMITTED)
        await self.check_history(connection, after=_SETTINGS)

    async def check_history(self, connection: Connection, *, after: str) -> None:
        """For each connection, and again for each transaction, because a pooler can change servers under one.

        It shares a round trip with the statements that it comes after.
        """
        cursor = await connection.execute(f"{after}; select {HISTORY}")
        [(history,)] = await (await cursor.set_result(-1)).fetchall()
        self.keep_to(history)

    def keep_to(self, history: str) -> None:
        self._history = self._history or history
        if history != self._history:
            if _precedes(history, self._history):
                raise psycopg.OperationalError(
                    "this server is a standby, or a former primary on an older timeline. "
                    "Stop it, or restart Ledgerfold to go back to it"
                )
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
        async with self.connection() as connection:  # which rolls back on an exception
            await self.check_history(connection, after=BEGIN)
            yield connection
            await connection.commit()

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


def _precedes(history: str, ours: str) -> bool:
    """To follow a former primary that has come back would hide all that was written since the promotion."""
    (cluster, *timeline, _), (our_cluster, *our_timeline, _) = history.split(), ours.split()
    return cluster == our_cluster and timeline < our_timeline  # a standby names none


def reason_of(error: psycopg.Error) -> str:
    """One line for an operator. Postgres and libpq never repeat a password in these."""
    return (str(error).splitlines() or [type(error).__name__])[0]


def is_passing(error: psycopg.Error) -> bool:
    """Whether another try may work with nobody's help. A full disk, or a refusal of what was asked, will not."""
    return error.sqlstate.startswith(_PASSING) if error.sqlstate else isinstance(error, psycopg.OperationalError)
