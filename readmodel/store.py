"""Reading and writing the rows of one build."""

from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from psycopg.errors import UniqueViolation
from psycopg.sql import SQL, Composable

from ledgerfold.indexer.coverage import Watch
from ledgerfold.indexer.slices import in_slices
from ledgerfold.readmodel.builds import Build, Checkpoint, names, note_error
from ledgerfold.readmodel.cache import Changes, Key
from ledgerfold.readmodel.columns import TYPES, Misfit
from ledgerfold.readmodel.fold import Failure
from ledgerfold.readmodel.tables import Row, Table
from ledgerfold.schema.database import Connection, Database, Fenced
from ledgerfold.schema.signals import notify


class Flush(NamedTuple):
    """What commits together."""

    changes: Mapping[Table, Changes]
    failures: Sequence[Failure]
    checkpoints: Sequence[tuple[Watch, Checkpoint]]


class Store:
    def __init__(self, database: Database, build: Build) -> None:
        self._database, self._build = database, build
        self._revisions = {contract: checkpoint.revision for contract, checkpoint in build.checkpoints.items()}
        self._overwritten: set[str] = set()  # tables in which an unread insert has met a stored row
        self._halted = build.error is not None

    async def load(self, row_type: type[Row], keys: Collection[Key]) -> dict[Key, Row]:
        table = row_type.__table__
        matching, arrays = _matching(table, _storable(table, list(keys)))
        query = SQL("select deployment, {} from {} where {}").format(
            names(row_type.__struct_fields__), self._build.name_of(table), matching
        )
        key_of = attrgetter(*table.key)
        found = [(values[0], row_type(*values[1:])) for values in await self._database.rows(query, arrays)]
        return {(deployment, key_of(row)): row for deployment, row in found}

    async def commit(self, flush: Flush) -> None:
        async with self._database.transaction() as connection:
            revision = await self._fence(connection, flush.checkpoints)
            for table, changes in flush.changes.items():
                await self._write(connection, table, changes)
            if flush.failures:
                await self._quarantine(connection, flush.failures)
            await notify(connection, max(checkpoint.span.through for _, checkpoint in flush.checkpoints))
        self._revisions |= {watch.contract: revision for watch, _ in flush.checkpoints}
        if self._halted:
            await note_error(self._database, self._build.projection, None)
            self._halted = False

    async def _fence(self, connection: Connection, checkpoints: Sequence[tuple[Watch, Checkpoint]]) -> int:
        """Moves the checkpoints, unless the build is retired or another writer has moved one of them."""
        moves = [(w.id, *c.span, c.quarantined, self._revisions.get(w.contract)) for w, c in checkpoints]
        cursor = await connection.execute(
            """with build as (
                   select id, nextval('ledgerfold.revisions') as revision from ledgerfold.builds
                   where id = %s and state <> 'retired' for share
               ), moves as (
                   select * from unnest(%s::int[], %s::text[], %s::text[], %s::bigint[], %s::bigint[])
                       m (deployment, after, through, quarantined, seen)
               )
               insert into ledgerfold.checkpoints
               select id, deployment, after, through, quarantined, revision from build, moves
               on conflict (build, deployment) do update
               set (through, quarantined, revision) = (excluded.through, excluded.quarantined, excluded.revision)
               where checkpoints.revision = (select seen from moves where deployment = excluded.deployment)
               returning revision""",
            [self._build.id, *map(list, zip(*moves, strict=True))],
        )
        moved = await cursor.fetchall()
        if len(moved) != len(moves):
            raise Fenced
        return int(moved[0][0])

    async def _write(self, connection: Connection, table: Table, changes: Changes) -> None:
        """Inserts are taken to be new, which spares a look-up for each, until one in this table is not."""
        if table.name not in self._overwritten:
            try:
                async with connection.transaction():
                    return await self._replace(connection, table, changes.stored, changes.rows)
            except UniqueViolation:
                self._overwritten.add(table.name)
        return await self._replace(connection, table, changes.rows, changes.rows)

    async def _replace(
        self, connection: Connection, table: Table, stored: Collection[Key], rows: Mapping[Key, Row | None]
    ) -> None:
        name = self._build.name_of(table)
        if stored:
            matching, arrays = _matching(table, stored)
            await connection.execute(SQL("delete from {} where {}").format(name, matching), arrays)
        async with connection.cursor().copy(SQL("copy {} from stdin").format(name)) as copy:
            async for keys in in_slices([key for key, row in rows.items() if row], 1_000):
                await copy.write(_to_copy(table, keys, [rows[key] for key in keys]))

    async def _quarantine(self, connection: Connection, failures: Sequence[Failure]) -> None:
        async with connection.cursor().copy("copy ledgerfold.quarantine from stdin") as copy:
            for event, reason in failures:
                await copy.write_row((self._build.id, event.id, event.contract, event.tx_hash, event.symbol, reason))


def _to_copy(table: Table, keys: Sequence[Key], rows: Sequence[Row | None]) -> str:
    columns = [TYPES[each.type].to_copy(list(map(attrgetter(each.name), rows))) for each in table.columns]
    deployments = TYPES["number"].to_copy([deployment for deployment, _ in keys])
    return "\n".join(map("\t".join, zip(deployments, *columns, strict=True))) + "\n"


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


def _matching(table: Table, keys: Collection[Key]) -> tuple[Composable, list[list[Any]]]:
    """A condition for the rows with these keys, and its parameters."""
    arrays = SQL(", ").join(SQL("%s::{}[]").format(SQL(TYPES[table.column(each).type].sql)) for each in table.key)
    condition = SQL("(deployment, {}) in (select * from unnest(%s::int[], {}))").format(names(table.key), arrays)
    return condition, [[deployment for deployment, _ in keys], *_key_columns(table, keys)]
