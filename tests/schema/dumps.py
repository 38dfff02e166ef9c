"""Dumps as plain SQL, and what a database's catalog says of its schema."""

import json
import re
import subprocess
from pathlib import Path

import psycopg

from ledgerfold.schema.embedded.account import Account
from ledgerfold.schema.embedded.programs import find_programs

DECLARATION = Path(__file__).parents[2] / "schema/schema.sql"
RELEASES = Path(__file__).with_name("releases")
DUMPS = sorted(RELEASES.glob("*.sql"), key=lambda dump: [int(part) for part in dump.stem.split(".")])

_CATALOG = """
    with ours as (select * from pg_class where relnamespace = 'ledgerfold'::regnamespace)
    select concat_ws(' ', 'relation', relname, relkind, relpersistence, reloptions, relrowsecurity,
        pg_get_viewdef(oid), pg_get_indexdef(oid)) from ours
    union all select concat_ws(' ', 'column', relname, rank() over (partition by attrelid order by attnum), attname,
        format_type(atttypid, atttypmod), attcollation::regcollation, attnotnull, attidentity, attgenerated,
        attstorage, pg_get_expr(adbin, adrelid))
        from ours join pg_attribute on attrelid = oid left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
        where attnum > 0 and not attisdropped and relkind <> 'i'
    union all select concat_ws(' ', 'constraint', relname, conname, pg_get_constraintdef(c.oid))
        from ours join pg_constraint c on conrelid = ours.oid where contype <> 'n'
    union all select concat_ws(' ', 'trigger', tgenabled, pg_get_triggerdef(t.oid))
        from ours join pg_trigger t on tgrelid = ours.oid where not tgisinternal
    union all select concat_ws(' ', 'sequence', relname, seqtypid::regtype, seqstart, seqincrement, seqmax, seqcycle)
        from ours join pg_sequence on seqrelid = oid
    union all select pg_get_functiondef(oid) from pg_proc where pronamespace = 'ledgerfold'::regnamespace"""


def rows(conninfo, query, params=None):
    with psycopg.connect(conninfo, autocommit=True) as connection:
        cursor = connection.execute(query, params)
        return cursor.fetchall() if cursor.description else []


def catalog(conninfo):
    """Its wording differs between versions of PostgreSQL, so compare two databases of one server."""
    return sorted(line for (line,) in rows(conninfo, _CATALOG))


def client_programs(conninfo):
    """Those of the server's own version."""
    [(version,)] = rows(conninfo, "show server_version_num")
    return find_programs(Account.for_cluster(RELEASES / "none"), int(version) // 10_000)


def dump(conninfo, *options):
    """SQL alone, with no psql command, owner or setting that would tie it to one server or version."""
    command = [client_programs(conninfo) / "pg_dump", "--no-owner", "--no-privileges", *options, conninfo]
    text = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    text = re.sub(r"(?m)^(--|\\(un)?restrict |SET |SELECT pg_catalog.set_config).*\n", "", text)
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


def restore(conninfo, file):
    rows(conninfo, file.read_text("utf-8"))


def recorded(dump):
    """What the API of the release that made it answered: by projection, or under "facts", and then by path."""
    return json.loads(dump.with_suffix(".json").read_text("utf-8"))
