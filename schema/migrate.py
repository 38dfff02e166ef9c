"""Brings the schema up to date, forward only."""

import asyncio
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import NoReturn

import psycopg
from psycopg.errors import InsufficientPrivilege

from ledgerfold.schema.database import OLDEST_MAJOR, Connection, Database, reason_of
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.grants import renew_grants

_LOCK = int.from_bytes(b"ledgerfo")
_LOOK_EVERY = 2.0  # seconds


@cache
def migrations() -> dict[str, str]:
    """The SQL of each migration by name, in order."""
    found = sorted(files("ledgerfold.schema").joinpath("migrations").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".sql"): file.read_text("utf-8") for file in found if file.name.endswith(".sql")}


async def migrate(connection: Connection) -> list[str]:
    """Applies what is missing in one transaction, and names it. An up-to-date database is only read."""
    _check_server(connection)
    if not await _pending(connection):
        return []
    try:
        return await _apply(connection)
    except InsufficientPrivilege as error:
        raise LedgerfoldError(
            f"The schema is not up to date, and the role {connection.info.user!r} may not change it: "
            f"{reason_of(error)}. Run `ledgerfold migrate` as its owner, who needs CREATE on the database."
        ) from error


async def require_current(connection: Connection) -> None:
    """For a command that changes nothing."""
    if await _pending(connection):
        raise LedgerfoldError(
            "This database is new, or was made by an older release. "
            "Start indexing with `ledgerfold run`, or only make its tables with `ledgerfold migrate`."
        )


async def until_superseded(database: Database) -> NoReturn:
    """Raises once a newer release has migrated the database under this process."""
    while True:
        await asyncio.sleep(_LOOK_EVERY)
        with suppress(psycopg.Error, TimeoutError):  # whatever else uses the database reports these
            async with database.connection() as connection:
                await _pending(connection)


async def _apply(connection: Connection) -> list[str]:
    async with connection.transaction():
        await connection.execute("select pg_advisory_xact_lock(%s)", [_LOCK])
        await connection.execute("""
            create schema if not exists ledgerfold;
            create table if not exists ledgerfold.migrations (
                name text primary key,
                applied_at timestamptz not null default now()
            )""")
        pending = await _pending(connection)
        for name, statements in pending.items():
            await connection.execute(statements)
            await connection.execute("insert into ledgerfold.migrations (name) values (%s)", [name])
        await renew_grants(connection)
    return list(pending)


async def _pending(connection: Connection) -> dict[str, str]:
    known, applied = migrations(), set()
    cursor = await connection.execute(
        "select from pg_tables where (schemaname, tablename) = ('ledgerfold', 'migrations')"
    )
    if cursor.rowcount:
        try:
            applied = {name async for (name,) in await connection.execute("select name from ledgerfold.migrations")}
        except InsufficientPrivilege as error:
            raise LedgerfoldError(
                f"The role {connection.info.user!r} may not read Ledgerfold's tables. If it is the API's, "
                f"run `ledgerfold migrate --api-role {connection.info.user}` as the role that owns them."
            ) from error
    if unknown := applied - known.keys():
        raise LedgerfoldError(
            f"This database was made by a newer release of Ledgerfold (it has migration {max(unknown)}). "
            "Upgrade Ledgerfold to open it."
        )
    return {name: statements for name, statements in known.items() if name not in applied}


def _check_server(connection: Connection) -> None:
    major = connection.info.server_version // 10_000
    if major < OLDEST_MAJOR:
        raise LedgerfoldError(f"The database runs PostgreSQL {major}. Ledgerfold needs {OLDEST_MAJOR} or later.")
    encoding = connection.info.parameter_status("server_encoding")
    if encoding != "UTF8":
        raise LedgerfoldError(f"The database's encoding is {encoding}. Ledgerfold needs one created with UTF8.")
