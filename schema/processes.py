"""Each process's heartbeat, which frees the locks of one that has frozen, or whose machine is gone.

Postgres keeps such a process's transaction open for as long as its socket seems to be, and whoever
takes over its lease would wait behind it.
"""

import asyncio
from contextlib import suppress
from typing import NoReturn

import psycopg

from ledgerfold.schema.database import Database
from ledgerfold.schema.leases import RENEW_EVERY, TERM
from ledgerfold.schema.tasks import first_of


async def show_life(database: Database) -> None:
    """Also ends the transactions of any process that has stopped doing so.

    Such a one stays on record for a day, because it may wake, begin another transaction and freeze again.
    """
    await database.rows(
        """with alive as (
               insert into ledgerfold.processes values (%(name)s, now())
               on conflict (name) do update set seen_at = excluded.seen_at
           ), forgotten as (
               delete from ledgerfold.processes where name in (
                   select name from ledgerfold.processes where seen_at < now() - interval '1 day' and name <> %(name)s
                   for update skip locked)
           )
           select pg_terminate_backend(pid) from pg_stat_activity join ledgerfold.processes on name = application_name
           where seen_at < now() - %(term)s and name <> %(name)s and usename = session_user
               and xact_start is not null""",
        {"name": database.name, "term": TERM},
    )


async def keep_watch(database: Database) -> NoReturn:
    """Call `show_life` once before it, so that no transaction begins while the process is unknown."""
    while True:
        await asyncio.sleep(RENEW_EVERY / 2)
        with suppress(psycopg.OperationalError):
            await first_of(show_life(database), _look_for_another_server(database))


async def _look_for_another_server(database: Database) -> NoReturn:
    """A frozen server answers nothing, yet its machine keeps every socket alive. Only a new one finds its successor."""
    while True:
        await asyncio.sleep(TERM.total_seconds())
        with suppress(psycopg.OperationalError):  # `database.replaced` is set by then, if that is the reason
            await (await database.connect()).close()
