"""What the API's database role may do: read everything, and write only what its routes write."""

from psycopg.sql import SQL, Identifier

from ledgerfold.schema.database import Connection
from ledgerfold.schema.errors import LedgerfoldError

# A change here needs a migration, even an empty one, because that is when the grants are renewed.
_WRITES = {
    "spent_nonces": "insert, delete, update (expires_at)",  # locking a row takes the right to update it
    "read_flags": "insert",
    "audit_log": "insert",
    "failures": "update (resolved_at, resolution, note)",
    "halts": "update (cleared_at)",
    "builds": "update (replay_wanted)",
    "cycle_requests": "insert, delete",
    "responses": "delete, update (expires_at)",
    "counters": "insert, update (value)",
    # Triggers write these, with the rights of whoever set them off.
    "user_state": "update (revision)",
    "response_counts": "insert, update (count)",
    "expired_replies": "insert",
}

_SCHEMAS = """select oid, nspname, nspowner from pg_namespace where nspname = 'ledgerfold'
    or nspname in (select format('ledgerfold_%%s_%%s', projection, id)::name from ledgerfold.builds)"""

# Membership counts even where nothing is inherited, since `set role` would give the rest.
_EXCESS = f"""
    with ours as ({_SCHEMAS}), tables as (
        select c.* from pg_class c join ours on ours.oid = relnamespace where relkind in ('r', 'p', 'v'))
    select rolname, excess from pg_roles r, lateral (select case
        when rolsuper then 'is a superuser'
        when rolcreaterole then 'may create roles'
        when rolname in ('pg_write_server_files', 'pg_execute_server_program') then 'may change the server''s files'
        when r.oid in (select nspowner from ours union select relowner from tables) then 'owns Ledgerfold''s tables'
        when r.oid = (select datdba from pg_database where datname = current_database()) then 'owns the database'
        else (select 'may write to ' || min(relnamespace::regnamespace || '.' || relname) from tables t
              where not (relnamespace = 'ledgerfold'::regnamespace and relname = any(%(written)s)) and (
                  has_table_privilege(r.oid, t.oid, 'delete, truncate, trigger')
                  or has_any_column_privilege(r.oid, t.oid, 'insert, update')))
    end as excess) found
    where pg_has_role(%(role)s, r.oid, 'member') and excess is not null order by rolname <> %(role)s limit 1"""


async def add_api_role(connection: Connection, role: str) -> None:
    """Replaces whatever it was granted on our tables. Refuses, changing nothing, a role that could do more anyway."""
    async with connection.transaction():
        if not (await connection.execute("select from pg_roles where rolname::text = %s", [role])).rowcount:
            raise LedgerfoldError(
                f"There is no database role {role!r}. Create it first, as in: createuser --pwprompt NAME"
            )
        await connection.execute("lock table ledgerfold.api_roles")  # so that no build is being created unseen
        await connection.execute("insert into ledgerfold.api_roles values (%s) on conflict do nothing", [role])
        await renew_grants(connection)
        cursor = await connection.execute(_EXCESS, {"role": role, "written": list(_WRITES)})
        for holder, excess in await cursor.fetchall():
            through = "" if holder == role else f"is a member of {holder!r}, which "
            raise LedgerfoldError(
                f"The role {role!r} {through}{excess}, so no grant can keep it from the logs. "
                "Give the API a role of its own, with no other rights."
            )


async def renew_grants(connection: Connection) -> None:
    for role in await _api_roles(connection):
        for _, schema, _ in await (await connection.execute(_SCHEMAS, ())).fetchall():
            await _let_read(connection, role, schema)
        for table, privileges in _WRITES.items():
            name = Identifier("ledgerfold", table)
            await connection.execute(SQL("grant {} on {} to {}").format(SQL(privileges), name, role))


async def let_api_read(connection: Connection, schema: str) -> None:
    for role in await _api_roles(connection):
        await _let_read(connection, role, schema)


async def _let_read(connection: Connection, role: Identifier, schema: str) -> None:
    statements = """revoke all on schema {schema} from {role};
        revoke all on all tables in schema {schema} from {role};
        grant usage on schema {schema} to {role};
        grant select on all tables in schema {schema} to {role}"""
    await connection.execute(SQL(statements).format(schema=Identifier(schema), role=role))


async def _api_roles(connection: Connection) -> list[Identifier]:
    """A role may have been dropped since, or be missing from the server that a backup was restored to."""
    cursor = await connection.execute(
        "select name from ledgerfold.api_roles join pg_roles on rolname = name where rolname <> current_user"
    )
    return [Identifier(name) for (name,) in await cursor.fetchall()]
