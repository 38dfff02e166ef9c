"""Many statements that see one instant."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ledgerfold.schema.database import Connection, Database


class OneConnection(Database):
    """Runs everything on this connection, in place of a pool."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        yield self._connection


@asynccontextmanager
async def snapshot(database: Database) -> AsyncIterator[Database]:
    """Yields the database as it stands at the first query, all inside one transaction."""
    async with database.transaction() as connection:
        await connection.execute("set transaction isolation level repeatable read; set local jit = off")
        yield OneConnection(connection)
