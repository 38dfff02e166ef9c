"""A build is one filling of a projection's tables, in a Postgres schema of its own."""

import asyncio
from typing import Literal

import msgspec
from msgspec import Struct
from psycopg.sql import SQL, Composable, Identifier

from ledgerfold.readmodel import indexes
from ledgerfold.readmodel.columns import TYPES, Column
from ledgerfold.readmodel.deployments import Checkpoint
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.tables import Table
from ledgerfold.schema.database import Connection, Database
from ledgerfold.schema.grants import let_api_read
from ledgerfold.schema.tasks import all_of


class Build(Struct, frozen=True):
    id: int
    projection: str
    version: int
    fingerprint: str
    tables: tuple[Table, ...]
    state: Literal["filling", "live"]
    error: str | None
    checkpoints: dict[str, Checkpoint]  # by the deployment's contract id, or under "all"

    def name_of(self, table: Table) -> Identifier:
        return Identifier(_schema(self.projection, self.id), table.name)


def _schema(projection: str, build: int) -> str:
    return f"ledgerfold_{projection}_{build}"


def rebuild_job(projection: str) -> str:
    return f"rebuild:{projection}"


def folding_job(projection: Projection) -> str:
    """By version, so that an older worker keeps the live build moving while a newer one rebuilds."""
    return f"projection:{projection.name}:{projection.version}"


def folding_versions(projection: str, jobs: list[str]) -> list[int]:
    return [int(job.rpartition(":")[2]) for job in jobs if job.startswith(f"projection:{projection}:")]


def names(columns: tuple[str, ...]) -> Composable:
    return SQL(", ").join(map(Identifier, columns))


async def read_builds(database: Database) -> list[Build]:
    """Those that are live or being filled."""
    return await database.document(
        list[Build],
        """
        select coalesce(json_agg(b order by id), '[]')::text from (
            select *, (
                select coalesce(json_object_agg(address, json_build_object(
                    'span', array[after, through], 'quarantined', quarantined,
                    'skipped', skipped, 'basis', basis, 'revision', revision)), '{}')
                from ledgerfold.checkpoints join ledgerfold.contracts c on c.id = deployment where build = builds.id
            ) as checkpoints
            from ledgerfold.builds where state <> 'retired'
        ) b""",
    )


async def live_build(database: Database, projection: str) -> Build | None:
    builds = await read_builds(database)
    return next((build for build in builds if (build.projection, build.state) == (projection, "live")), None)


async def create_build(database: Database, projection: Projection) -> Build:
    """Starts an empty build. Any other that was still being filled is given up, which fences its writer."""
    async with database.transaction() as connection:
        await retire(connection, projection.name, "filling")
        cursor = await connection.execute(
            """insert into ledgerfold.builds (projection, version, fingerprint, tables, state)
               values (%s, %s, %s, %s, 'filling') returning id""",
            [
                projection.name,
                projection.version,
                projection.fingerprint,
                msgspec.json.encode(projection.tables).decode(),
            ],
        )
        [(number,)] = await cursor.fetchall()
        build = Build(
            number, projection.name, projection.version, projection.fingerprint, projection.tables, "filling", None, {}
        )
        await connection.execute(SQL("create schema {}").format(Identifier(_schema(projection.name, number))))
        await create_tables(connection, build)
        await let_api_read(connection, _schema(projection.name, number))
    return build


async def create_tables(connection: Connection, build: Build) -> None:
    for table in build.tables:
        columns = SQL(", ").join(map(_definition, table.columns))
        await connection.execute(
            SQL("create table {} (deployment integer, {}, constraint {} primary key (deployment, {}))").format(
                build.name_of(table), columns, Identifier(f"{table.name} key"), names(table.key)
            )
        )


def _definition(column: Column) -> Composable:
    """Text sorts bytewise: it is the quickest, and the same on every server."""
    collation = ' collate "C"' if column.type == "text" else ""
    return SQL("{} {}").format(Identifier(column.name), SQL(TYPES[column.type].sql + collation))


async def create_indexes(database: Database, build: Build) -> None:
    """After the load, because sorting once is several times quicker than inserting each entry."""
    at_once = asyncio.Semaphore(2)  # each holds a connection of the pool

    async def create(table: Table, column: str) -> None:
        name = Identifier(f"{table.name} {table.indexes.index(column)}")  # two at once could be given the same
        columns = indexes.definition(table, column)
        # It takes as long as the table is big, so under a role's time limit the rebuild would start again for ever.
        statements = SQL("set local statement_timeout = 0; create index {} on {} ({})")
        async with at_once:
            await database.rows(statements.format(name, build.name_of(table), columns))

    await all_of(*(create(table, column) for table in build.tables for column in table.indexes))


async def retire(connection: Connection, projection: str, state: str) -> list[int]:
    """Waits for those builds' commits in progress, fences later ones, and returns their versions."""
    cursor = await connection.execute(
        """update ledgerfold.builds set state = 'retired',
               retired_at = case state when 'live' then clock_timestamp() else '-infinity' end  -- it had no readers
           where (projection, state) = (%s, %s) returning version""",
        [projection, state],
    )
    return [version for (version,) in await cursor.fetchall()]


async def drop_retired(database: Database) -> None:
    """And those that nobody is filling any more. A minute is enough for any request that began before a swap."""
    async with database.transaction() as connection:
        cursor = await connection.execute(
            """delete from ledgerfold.builds where id in (
                   select id from ledgerfold.builds
                   where retired_at < now() - interval '1 minute' or state = 'filling' and not exists (
                       select from ledgerfold.leases where job = %s || projection and expires_at > now())
                   for update skip locked)
               returning projection, id""",
            [rebuild_job("")],
        )
        for projection, number in await cursor.fetchall():
            schema = Identifier(_schema(projection, number))
            await connection.execute(SQL("drop schema if exists {} cascade").format(schema))


async def set_error(database: Database, build: Build, error: str | None) -> None:
    await database.rows("update ledgerfold.builds set error = %s where id = %s", [error, build.id])


async def note_error(database: Database, projection: str, error: str) -> None:
    await database.rows(
        "update ledgerfold.builds set error = %s where projection = %s and state <> 'retired'", [error, projection]
    )
