"""Freeing the locks of a process that has frozen, or whose machine is gone.

Postgres keeps such a process's transaction open for as long as its socket seems to be, and whoever
takes over its lease would wait behind it.
"""

import asyncio
from contextlib import suppress
from typing import NoReturn

import psycopg

from ledgerfold.schema.database import Database
from ledgerfold.schema.leases import RENEW_EVERY, TERM


async def keep_watch(database: Database) -> NoReturn:
    """Shows that this process is alive, and ends the transactions of any that has stopped showing it."""
    while True:
        with suppress(psycopg.OperationalError):
            await database.rows(
                """with alive as (
                       insert into ledgerfold.processes values (%(name)s, now())
                       on conflict (name) do update set seen_at = excluded.seen_at
                   ), gone as (
                       delete from ledgerfold.processes where name in (
                           select name from ledgerfold.processes where seen_at < now() - %(term)s and name <> %(name)s
                           for update skip locked)
                       returning name
                   )
                   select pg_terminate_backend(pid) from pg_stat_activity join gone on name = application_name
                   where usename = session_user and xact_start is not null""",
                {"name": database.name, "term": TERM},
            )
        await asyncio.sleep(RENEW_EVERY / 2)
