"""One small query that is asked thousands of times a second, on a connection of its own.

It talks to libpq directly, because the pool and a cursor cost several times what such a query does.
"""

import asyncio
from contextlib import suppress

import psycopg
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

from ledgerfold.schema.database import Connection, Database


class RepeatedQuery:
    """For one caller at a time. The query gives one value."""

    def __init__(self, database: Database, query: str, timeout: float | None) -> None:
        self._database, self._query, self._timeout = database, query.encode(), timeout
        self._connection: Connection | None = None
        self._socket = -1
        self._results: list[PGresult] = []
        self._ended: asyncio.Future[None] | None = None
        self._is_closed = False

    async def __call__(self) -> bytes | None:
        if self._connection:
            with suppress(psycopg.OperationalError):  # the server may have restarted since the last time
                return await self._ask(self._connection)
        if self._is_closed:
            raise psycopg.OperationalError("the connection was closed")
        await self._database.rows("select")  # so that an absent server is waited for as by any other query
        self._connection = connection = await self._database.connect()
        self._socket = connection.fileno()
        asyncio.get_running_loop().add_reader(self._socket, self._receive, connection)
        return await self._ask(connection)

    def close(self) -> None:
        self._is_closed = True
        self._disconnect(psycopg.OperationalError())

    def _disconnect(self, error: psycopg.OperationalError | None = None) -> None:
        """A caller that is waiting gets the error."""
        if connection := self._connection:
            self._connection = None
            asyncio.get_running_loop().remove_reader(self._socket)
            connection.pgconn.finish()
        if error and self._ended and not self._ended.done():
            self._ended.set_exception(error)

    async def _ask(self, connection: Connection) -> bytes | None:
        try:
            connection.pgconn.send_query(self._query)
            self._results, self._ended = [], asyncio.Future()
            async with asyncio.timeout(self._timeout):
                await self._ended
            if (result := self._results[0]).status != ExecStatus.TUPLES_OK:
                raise error_from_result(result)
            return result.get_value(0, 0)
        except BaseException:
            self._disconnect()  # or a late answer could pass for that of the next query
            raise

    def _receive(self, connection: Connection) -> None:
        libpq, ended = connection.pgconn, self._ended if self._ended and not self._ended.done() else None
        try:
            libpq.consume_input()
            while ended and not libpq.is_busy():
                if (result := libpq.get_result()) is None:
                    return ended.set_result(None)
                self._results.append(result)
        except psycopg.OperationalError as error:
            self._disconnect(error)
