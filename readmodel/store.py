"""Reading and writing the rows of one build."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import Any

import msgspec
from psycopg.errors import UniqueViolation
from psycopg.pq import TransactionStatus
from psycopg.sql import SQL, Composable, Identifier

from ledgerfold.indexer.coverage import Watch
from ledgerfold.indexer.slices import in_slices
from ledgerfold.readmodel import copying
from ledgerfold.readmodel.builds import Build, names
from ledgerfold.readmodel.cache import Changes, Key
from ledgerfold.readmodel.columns import TYPES, Misfit
from ledgerfold.readmodel.deployments import Checkpoint
from ledgerfold.readmodel.failures import record
from ledgerfold.readmodel.fold import Failure
from ledgerfold.readmodel.tables import Row, Table
from ledgerfold.schema import counters, tracing
from ledgerfold.schema.database import BEGIN, Connection, Database, Fenced
from ledgerfold.schema.signals import notify
from ledgerfold.schema.tasks import end

_ROWS_A_WRITE = 2_000


class Store:
    """One transaction at a time, which begins with the first write and takes rows until it commits.

    Loads go through the same connection, so they see every row written before them, committed or not.
    """

    def __init__(self, database: Database, build: Build) -> None:
        self._database, self._build = database, build
        self._revisions = {contract: checkpoint.revision for contract, checkpoint in build.checkpoints.items()}
        self._uncommitted = 0  # events whose rows this transaction holds
        self._overwritten: set[str] = set()  # tables in which an unread insert has met a stored row
        self._connection: Connection | None = None  # its own: it is held while others are needed from the pool
        self._writing: asyncio.Task[None] | None = None

    async def load(self, row_type: type[Row], keys: Collection[Key]) -> dict[Key, Row]:
        table = row_type.__table__
        matching, arrays = _matching(table, _storable(table, list(keys)))
        return await self._select(row_type, SQL("where {}").format(matching), arrays)

    async def load_any(self, row_type: type[Row], limit: int) -> dict[Key, Row]:
        return await self._select(row_type, SQL("limit %s"), [limit])

    async def _select(self, row_type: type[Row], which: Composable, values: Sequence[object]) -> dict[Key, Row]:
        await self.written()
        columns, table = names(row_type.__struct_fields__), row_type.__table__
        query = SQL("select deployment, {} from {} {}").format(columns, self._build.name_of(table), which)
        cursor = await (await self._begin()).execute(query, values)
        key_of = attrgetter(*table.key)
        found = [(each[0], row_type.from_values(each[1:])) for each in await cursor.fetchall()]
        return {(deployment, key_of(row)): row for deployment, row in found}

    def write(
        self,
        changes: Mapping[Table, Changes],
        failures: Sequence[Failure],
        checkpoints: Sequence[tuple[Watch, Checkpoint]],
        error: str | None,
        events: int,
    ) -> None:
        """Starts writing, and with any checkpoints goes on to commit. The write before must have been awaited.

        `events` is how many were folded since that write.
        """
        self._uncommitted += events
        known = {"ledgerfold.projection": self._build.projection}

        async def write() -> None:
            with tracing.unless_idle(), tracing.span("commit" if checkpoints else "write", known):
                if self._uncommitted:
                    tracing.not_idle()
                connection = await self._begin()
                for table, changed in changes.items():
                    await self._write(connection, table, changed)
                if failures:
                    await self._quarantine(connection, failures)
                if checkpoints:
                    await self._commit(checkpoints, error)

        self._writing = asyncio.create_task(write())

    async def written(self) -> None:
        if self._writing:
            await self._writing

    def raise_failure(self) -> None:
        """That of a write which has ended."""
        if self._writing and self._writing.done():
            self._writing.result()

    async def _commit(self, checkpoints: Sequence[tuple[Watch, Checkpoint]], error: str | None) -> None:
        """Commits what was written, unless another writer has moved a checkpoint or a new epoch has begun."""
        connection = await self._begin()
        moves = [
            {"deployment": watch.id, "seen": self._revisions.get(watch.contract), "checkpoint": checkpoint}
            for watch, checkpoint in checkpoints
        ]
        cursor = await connection.execute(
            """with next as (
                   update ledgerfold.builds set error = %s where id = %s
                   returning id, nextval('ledgerfold.revisions') as revision
               ), moves as (
                   select * from jsonb_to_recordset(%s::jsonb) m (deployment int, seen bigint, checkpoint jsonb)
                   where (checkpoint->'basis'->>'epoch')::int = (select coalesce(max(epoch), 0) from ledgerfold.epochs)
                       is not false
               )
               insert into ledgerfold.checkpoints
               select id, deployment, checkpoint->'span'->>0, checkpoint->'span'->>1,
                   (checkpoint->'quarantined')::bigint, (checkpoint->'skipped')::numeric, checkpoint->'basis', revision
               from next, moves
               on conflict (build, deployment) do update set (through, quarantined, skipped, revision)
                   = (excluded.through, excluded.quarantined, excluded.skipped, excluded.revision)
               where checkpoints.revision = (select seen from moves where deployment = excluded.deployment)
               returning revision""",
            [error, self._build.id, _json(moves)],
        )
        moved = await cursor.fetchall()
        if len(moved) != len(moves):
            raise Fenced
        if events := self._uncommitted:
            self._uncommitted = 0
            await counters.add(connection, "events_folded", {f"{self._build.projection} {self._build.state}": events})
        await notify(connection, max(checkpoint.span.through for _, checkpoint in checkpoints))
        await connection.execute("commit")
        self._revisions |= {watch.contract: moved[0][0] for watch, _ in checkpoints}

    async def close(self) -> None:
        """Gives up whatever is not committed."""
        if self._writing:
            await end(self._writing)
        if self._connection:
            await self._connection.close()

    async def _begin(self) -> Connection:
        """Locks the build, so that writers take turns and a swap waits for this commit."""
        connection = self._connection = self._connection or await self._database.connect()
        if connection.info.transaction_status == TransactionStatus.IDLE:
            await self._database.check_history(connection, after=BEGIN)
            cursor = await connection.execute(
                "select 1 from ledgerfold.builds where id = %s and state <> 'retired' for no key update",
                [self._build.id],
            )
            if not cursor.rowcount:
                raise Fenced
        return connection

    async def _write(self, connection: Connection, table: Table, changes: Changes) -> None:
        """Inserts are taken to be new, which spares a look-up for each, until one in this table is not."""
        if not changes.likely_stored and table.name not in self._overwritten:
            try:
                async with connection.transaction():
                    return await self._replace(connection, table, (), changes)
            except UniqueViolation:
                self._overwritten.add(table.name)
        keys = [(deployment, key) for deployment, rows in changes.rows.items() for key in rows]
        return await self._replace(connection, table, keys, changes)

    async def _replace(self, connection: Connection, table: Table, stored: Collection[Key], changes: Changes) -> None:
        name = self._build.name_of(table)
        if stored:
            matching, arrays = _matching(table, stored)
            await connection.execute(SQL("delete from {} where {}").format(name, matching), arrays)
        async with connection.cursor().copy(SQL("copy {} from stdin {}").format(name, SQL(copying.OPTIONS))) as copy:
            for deployment, rows in changes.rows.items():
                async for some in in_slices(list(filter(None, rows.values())), _ROWS_A_WRITE):
                    await copy.write(copying.to_csv(table, deployment, some))

    async def _quarantine(self, connection: Connection, failures: Sequence[Failure]) -> None:
        await quarantine(connection, Identifier("ledgerfold", "quarantine"), self._build.id, failures)
        await record(connection, self._build.id, [failure.event.id for failure in failures])


async def quarantine(connection: Connection, table: Identifier, build: int, failures: Sequence[Failure]) -> None:
    # A writer that is about to be fenced may repeat another's records.
    insert = SQL(
        """insert into {} select %s, f->>0, f->>1, f->>2, f->>3, f->>4 from json_array_elements(%s) f
           on conflict do nothing"""
    )
    records = _json([(e.id, e.contract, e.tx_hash, e.symbol, reason) for e, reason in failures])
    await connection.execute(insert.format(table), [build, records])


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _key_columns(table: Table, keys: Collection[Key]) -> list[list[Any]]:
    own = [key for _, key in keys]
    return [own] if len(table.key) == 1 else [[key[n] for key in own] for n in range(len(table.key))]


def _storable(table: Table, keys: list[Key]) -> list[Key]:
    """A handler may ask for a key of the wrong type or size. No such row is stored, and Postgres would object."""
    try:
        for name, values in zip(table.key, _key_columns(table, keys), strict=True):
            table.column(name).check(values, indexed=True)
    except (Misfit, TypeError, LookupError):
        return [] if len(keys) == 1 else [key for key in keys if _storable(table, [key])]
    return keys


def _matching(table: Table, keys: Collection[Key]) -> tuple[Composable, list[str]]:
    """A condition for the rows with these keys, and its parameters. They are JSON, as psycopg writes arrays slowly."""
    types = [TYPES["number"], *(TYPES[table.column(each).type] for each in table.key)]
    columns = [[deployment for deployment, _ in keys], *_key_columns(table, keys)]
    element = SQL("json_array_elements_text(%s)")
    values = SQL(", ").join(SQL(each.from_json).format(element, SQL(each.sql)) for each in types)
    condition = SQL("(deployment, {}) in (select {})").format(names(table.key), values)
    return condition, list(map(_json, columns))
