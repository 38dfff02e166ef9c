"""An ourdao-backend database, read at one instant and never written to.

Its releases differ in which tables and columns they have. So each row is read as JSON, where an absent column is an
absent key, and an absent table has no rows.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime
from itertools import count
from typing import Any, LiteralString, NamedTuple, TypeVar

import msgspec
import psycopg
from msgspec import Struct
from psycopg.sql import SQL, Identifier

from ledgerfold.indexer.coverage import Span
from ledgerfold.indexer.stellar.addresses import is_contract
from ledgerfold.indexer.stellar.position import PATTERN, Position, end_of, is_position, ledger_of
from ledgerfold.schema.database import Connection, reason_of
from ledgerfold.schema.errors import LedgerfoldError

T = TypeVar("T")

BATCH = 1_000
_NOTHING_IMPORTED = "Nothing was imported. Correct that row, or delete it from a copy of the database."


class Deployment(NamedTuple):
    contract: str
    span: Span  # from the ledger of its first event, through its resume point or its last event
    events: int
    last_event_at: datetime | None
    followed: bool  # whether the old indexer was still on it


class _Cursor(Struct):
    contract_id: str | None = None
    paging_token: str | None = None


class Source:
    def __init__(self, connection: Connection, schema: str, tables: list[str]) -> None:
        self._connection, self._schema, self.tables = connection, schema, tables
        self._cursors = count()

    async def texts(
        self, table: str, rest: LiteralString = "", params: list[object] | None = None
    ) -> AsyncIterator[list[str]]:
        """A table's rows as JSON, a batch at a time."""
        if table not in self.tables:
            return
        query = SQL("select to_jsonb(t)::text from {} t {}").format(Identifier(self._schema, table), SQL(rest))
        with _blamed():
            async with self._connection.cursor(f"rows_{next(self._cursors)}") as cursor:
                await cursor.execute(query, params)
                while rows := await cursor.fetchmany(BATCH):
                    yield [text for (text,) in rows]

    async def rows(self, table: str, shape: type[T], rest: LiteralString = "") -> AsyncIterator[list[T]]:
        async for texts in self.texts(table, rest):
            yield [decoded(text, shape, table) for text in texts]

    def events(self, contract: str, span: Span) -> AsyncIterator[list[str]]:
        rest = 'where contract_id = %s and id > %s collate "C" and id <= %s collate "C" order by id collate "C"'
        return self.texts("events", rest, [contract, *span])

    async def deployments(self) -> list[Deployment]:
        """The one that its derived tables describe comes first."""
        await self._refuse_odd_ids()
        logged = await self._ask(
            """select contract_id, min(id collate "C"), max(id collate "C"), count(*), max(closed_at)
               from {} group by 1 order by 3 desc"""
        )
        tokens: dict[str, str | None] = {}
        async for cursors in self.rows("indexer_cursor", _Cursor):
            for cursor in cursors:
                # The earliest releases kept one cursor, and did not say whose.
                if contract := cursor.contract_id or (logged and logged[0][0]):
                    tokens[contract] = cursor.paging_token
        followed = tokens.keys() or [contract for contract, *_ in logged[:1]]
        resumes = {contract: token for contract, token in tokens.items() if token and is_position(token)}
        quiet = resumes.keys() - {contract for contract, *_ in logged}
        logged += [(contract, resumes[contract], resumes[contract], 0, None) for contract in sorted(quiet)]
        found = [
            Deployment(contract, _span(first, max(last, resumes.get(contract, last))), events, at, contract in followed)
            for contract, first, last, events, at in logged
        ]
        if odd := [each.contract for each in found if not is_contract(each.contract)]:
            raise LedgerfoldError(f"The source has a row whose contract id is {odd[0]!r}. {_NOTHING_IMPORTED}")
        return sorted(found, key=lambda each: not each.followed)

    async def _refuse_odd_ids(self) -> None:
        """An id is an event's place in our log, so one that is not a place cannot be brought over."""
        for event_id, ledger in await self._ask(
            """select id, ledger from {} where case when id ~ %s
                   then div(left(id, 19)::numeric, 4294967296) <> ledger or ledger not between 1 and 2147483647
                       or right(id, 10)::bigint >= 4294967296
                   else true end limit 1""",
            [PATTERN],
        ):
            raise LedgerfoldError(
                f"The source's event {event_id!r} does not have the id of an event in ledger {ledger}. "
                + _NOTHING_IMPORTED
            )

    async def _ask(self, query: LiteralString, params: list[object] | None = None) -> list[tuple[Any, ...]]:
        with _blamed():
            cursor = await self._connection.execute(SQL(query).format(Identifier(self._schema, "events")), params)
            return await cursor.fetchall()


def _span(first: Position, last: Position) -> Span:
    return Span(end_of(max(0, ledger_of(first) - 1)), last)


def decoded(text: str, shape: type[T], table: str) -> T:
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.ValidationError, RecursionError) as error:
        raise LedgerfoldError(
            f"The source's table {table} has a row that ourdao-backend would not write: {error}. "
            "Correct that row, and import again."
        ) from None


@asynccontextmanager
async def open_source(conninfo: str) -> AsyncIterator[Source]:
    with _blamed():
        connection = await psycopg.AsyncConnection.connect(
            conninfo, client_encoding="utf8", connect_timeout=10, application_name="ledgerfold-import"
        )
    try:
        with _blamed():
            await connection.execute(
                """set transaction isolation level repeatable read, read only;
                   set local statement_timeout = 0;
                   set local idle_in_transaction_session_timeout = 0;
                   set local time zone 'UTC'"""
            )
            # By a column, because our own `events` may be in this database and on this search path.
            cursor = await connection.execute(
                """select nspname::text, array(select relname::text from pg_class where relnamespace = n.oid)
                   from unnest(current_schemas(false)) with ordinality path (nspname, place)
                   join pg_namespace n using (nspname)
                   join pg_class c on (relnamespace, relname) = (n.oid, 'events')
                   join pg_attribute on (attrelid, attname) = (c.oid, 'contract_id') order by place"""
            )
            found = await cursor.fetchone()
        if not found:
            raise LedgerfoldError(
                "The source has no `events` table of ourdao-backend. Give the DATABASE_URL that ourdao-backend uses."
            )
        yield Source(connection, *found)
    finally:
        await connection.close()


@contextmanager
def _blamed() -> Iterator[None]:
    """Or the operator would be sent to look at DATABASE_URL."""
    try:
        yield
    except psycopg.Error as error:
        raise LedgerfoldError(
            f"The source database cannot be read: {reason_of(error)}. Check its URL; it is safe to import again."
        ) from None
