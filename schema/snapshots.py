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
    async def transaction(self) -> AsyncIterator[Connection]:
        async with self._connection.transaction():  # a savepoint, if it is in a transaction already
            yield self._connection

    def keep_to(self, history: str) -> None:
        """The `Database` that made the connection has seen to that."""


@asynccontextmanager
async def snapshot(database: Database) -> AsyncIterator[Database]:
    """Yields the database as it stands now, all inside one transaction."""
    async with database.connection() as connection, connection.transaction():
        await database.check_history(
            connection, after="set transaction isolation level repeatable read; set local jit = off"
        )
        yield OneConnection(connection)
