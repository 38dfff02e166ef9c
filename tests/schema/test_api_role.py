"""The API under the role that `ledgerfold migrate --api-role` prepares."""

import secrets

import psycopg
import pytest
import structlog
from psycopg.conninfo import make_conninfo
from psycopg.sql import SQL, Identifier

from ledgerfold.api.keys import Key
from ledgerfold.api.settings import RegistrySettings
from ledgerfold.indexer.continuity import Reorg, halt
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.schema import migrate
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.grants import add_api_role
from ledgerfold.schema.tasks import background
from tests.api.archived import ADMIN, ARCHIVE
from tests.api.serving import serving
from tests.dao.signing import ANA
from tests.indexing import until
from tests.processes import Commands
from tests.risk.observing import Script, observer
from tests.schema.dumps import recorded, rows
from tests.schema.restored import assert_answers, serving_all

# All that the role may change: user state, requests to a worker, the archive's retention, and tallies.
ALLOWED = {
    "audit_log": {"insert"},
    "builds": {"replay_wanted"},
    "counters": {"insert", "value"},
    "cycle_requests": {"insert", "delete"},
    "expired_replies": {"insert"},
    "failures": {"resolved_at", "resolution", "note"},
    "halts": {"cleared_at"},
    "read_flags": {"insert"},
    "response_counts": {"insert", "count"},
    "responses": {"delete", "expires_at"},
    "spent_nonces": {"insert", "delete", "expires_at"},
    "user_state": {"revision"},
}


class Role:
    def __init__(self, owner_url):
        self.name, self._owner_url = f'Api "{secrets.token_hex(4)}" 100%', owner_url
        password = secrets.token_hex()
        self.url = make_conninfo(owner_url, user=self.name, password=password)
        self.administer(f"create role {{role}} login password '{password}'")

    def administer(self, statement):
        [(owner,)] = rows(self._owner_url, "select current_user")
        rows(self._owner_url, SQL(statement).format(role=Identifier(self.name), owner=Identifier(owner)))

    async def add_to(self, database):
        async with database.connection() as connection:
            await add_api_role(connection, self.name)

    def changes_allowed(self):
        """Tries each on each table of the database. An update goes by the name of its column."""
        tables = """select nspname, relname, array_agg(attname::text) from pg_class c
                    join pg_namespace n on n.oid = relnamespace join pg_attribute on attrelid = c.oid and attnum > 0
                    where relkind in ('r', 'v') and nspname !~ '^(pg_|information_schema)' group by 1, 2"""
        allowed = {}
        with psycopg.connect(self.url, autocommit=True) as connection:
            for schema, table, columns in rows(self._owner_url, tables):
                name = Identifier(schema, table)
                connection.execute(SQL("select * from {} limit 1").format(name))
                # `explain` checks the rights and sets off no trigger, which would refuse even the owner.
                attempts = {
                    "insert": SQL("explain insert into {} default values").format(name),
                    "delete": SQL("explain delete from {}").format(name),
                    "truncate": SQL("truncate {} cascade").format(name),
                    **{c: SQL("explain update {} set {} = default").format(name, Identifier(c)) for c in columns},
                }
                for change, statement in attempts.items():
                    try:
                        with connection.transaction(force_rollback=True):
                            connection.execute(statement)
                    except psycopg.Error as error:
                        if str(error).startswith("permission denied") or "is not a table" in str(error):
                            continue
                    allowed.setdefault(table if schema == "ledgerfold" else f"{schema}.{table}", set()).add(change)
        return allowed


@pytest.fixture
def role(database_url):
    role = Role(database_url)
    yield role
    role.administer("reassign owned by {role} to {owner}; drop owned by {role}; drop role {role}")


async def test_every_route_works_under_it_on_old_builds_and_new(dump, restored, role, node):
    database, used = restored.database, set()
    await role.add_to(database)
    registry = RegistrySettings(cron_key=Key.of("sesame"))
    async with serving_all(role.url, registry=registry, rpc=Endpoint(node.url)) as api:

        async def write(method, route, headers=None, *, id=None, expected=200, **options):
            used.add((method, route))
            send = api.request if headers else lambda *arguments, **more: ANA.send(api, *arguments, **more)
            response = await send(method, route.format(id=id), headers=headers, **options)
            assert response.status_code == expected, response.text
            return response.json()

        await assert_answers(api, {"facts": recorded(dump)["facts"]})
        await restored.reindex()
        await assert_answers(api, recorded(dump))

        await database.rows("delete from ledgerfold.read_flags")
        first, *others = await api.json("/api/notifications", address=ANA.address)
        assert (await write("patch", "/api/notifications/{id}/read", id=first["id"]))["read"]
        marked = await write("patch", "/api/notifications/read-all", params={"address": ANA.address})
        assert marked == {"updated": len(others)}

        await halt(database, Reorg(1000, "It differs."))
        assert (await write("post", "/api/admin/clear-reorg"))["cleared"] == 1

        [(carrier,)] = await database.rows("select id from ledgerfold.responses where expires_at is null")
        await write("patch", ARCHIVE + "/{id}/retention", ADMIN, id=carrier, json={"retentionDays": 1})
        expired = await database.rows("update ledgerfold.responses set expires_at = now() returning 1")
        assert list((await write("post", f"{ARCHIVE}/prune", ADMIN)).values()) == [len(expired)]

        restored.start()
        failed = "/api/admin/failed-events"
        [open_failure] = await api.json(failed, unresolved="true")
        await write("post", failed + "/{id}/re-evaluate", id=open_failure["id"], expected=422)
        decision = {"ids": [open_failure["id"]], "resolution": "resolved"}
        assert await write("post", f"{failed}/batch-resolve", json=decision) == {"resolved": 1}
        await write("post", failed + "/{id}/re-evaluate", id=open_failure["id"])

        async with background(observer(database, Script()).run()):
            await until(lambda: database.rows("select 1 from ledgerfold.leases where job = 'observer'"))
            assert (await write("post", "/api/cron/run-indexer", {"authorization": "Bearer sesame"}))["ok"] == 1

        for path in ("/", "/metrics", "/health/dependencies", "/api/v1/status"):
            assert (await api.get(path)).status_code == 200
        assert (await api.json("/health/dependencies"))["rpc"]["status"] == "ok"
        paths = (await api.json("/docs/json"))["paths"]
    assert await database.rows("select 1 from ledgerfold.counters where name = 'responses_lost'") == []
    assert used == {(method, path) for path in paths for method in paths[path] if method != "get"}


async def test_it_may_change_nothing_else_even_after_a_rebuild_or_a_migration(restored, role, monkeypatch):
    role.administer("grant all on all tables in schema ledgerfold to {role}; grant all on schema ledgerfold to {role}")
    await role.add_to(restored.database)
    await restored.reindex()
    later = migrate.migrations() | {"9999_later": "create table ledgerfold.later (fact text)"}
    monkeypatch.setattr(migrate, "migrations", lambda: later)
    async with restored.database.connection() as connection:
        assert await migrate.migrate(connection) == ["9999_later"]
    assert role.changes_allowed() == ALLOWED
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        rows(role.url, "create table ledgerfold.mine ()")


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("alter role {role} superuser", "is a superuser"),
        ("alter role {role} createrole", "may create roles"),
        ("alter table ledgerfold.events owner to {role}", "owns Ledgerfold's tables"),
        ("alter role {role} noinherit; grant {owner} to {role}", "is a member of"),
        ("grant pg_write_all_data to {role}", "may write to ledgerfold"),
        ("grant pg_execute_server_program to {role}", "may change the server's files"),
        ("grant insert on ledgerfold.events to public", "may write to ledgerfold.events"),
    ],
)
async def test_a_role_that_could_write_anyway_is_refused(database, role, given, said):
    role.administer(given)
    with pytest.raises(LedgerfoldError, match=said):
        await role.add_to(database)
    assert await database.rows("table ledgerfold.api_roles") == []


async def test_a_dropped_role_stops_no_rebuild(restored):
    await restored.database.rows("insert into ledgerfold.api_roles values ('long gone')")
    assert all(each.events for each in await restored.reindex())


def test_each_missing_step_is_named(database_url, role):
    with Commands(DATABASE_URL=database_url) as ledgerfold:
        unmigrated = ledgerfold.run("api", DATABASE_URL=role.url)
        unknown = ledgerfold.run("migrate", "--api-role", "nobody here")
        ungranted = ledgerfold.run("api", DATABASE_URL=role.url)
        assert [each.code for each in (unmigrated, unknown, ungranted)] == [1, 1, 1]
        assert "Run `ledgerfold migrate` as its owner" in unmigrated.stderr
        assert "There is no database role 'nobody here'" in unknown.stderr
        assert "run `ledgerfold migrate --api-role" in ungranted.stderr


async def test_a_write_that_lacks_its_grant_logs_the_remedy(database, role):
    role.administer("grant pg_read_all_data to {role}")
    async with serving(role.url) as api:
        await api.until_migrated()
        with structlog.testing.capture_logs() as logged:
            response = await ANA.send(api, "PATCH", "/api/notifications/read-all", params={"address": ANA.address})
    [line] = [each for each in logged if each["log_level"] == "error"]
    assert (response.status_code, line["reason"]) == (500, "permission denied for table spent_nonces")
    assert "migrate --api-role" in line["event"]
