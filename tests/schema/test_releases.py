"""The dump of every release opens whole. When one of these fails, mend the code or add a migration: a dump stays."""

import asyncio

import pytest
from psycopg.sql import SQL, Identifier

from ledgerfold.readmodel import builds
from ledgerfold.scripts.watches import BUILT_IN
from tests.api.serving import BO, transfer
from tests.processes import Commands
from tests.schema.dumps import DECLARATION, DUMPS, catalog, recorded, restore, rows
from tests.schema.restored import assert_answers, serving_all

every_release = pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)

# They hold work in hand or the server's own set-up, which a stopped Ledgerfold does not need.
MAY_BE_EMPTY = {"api_roles", "cycle_requests", "leases", "unsealed", "witnesses"}


async def verified(url, *checks):
    with Commands(DATABASE_URL=url) as ledgerfold:
        done = await asyncio.to_thread(ledgerfold.run, "verify", *(f"--only={each}" for each in checks))
        return done.code == 0 or done.stdout + done.stderr


def test_the_newest_dump_has_rows_in_every_table(restored, database_url):
    """After adding a table, fill it in tests/schema/release.py, and make a dump under the next version."""
    tables = {name for (name,) in rows(database_url, "select tablename from pg_tables where schemaname = 'ledgerfold'")}
    query = SQL("select 1 from {} limit 1")
    assert {
        each for each in tables if not rows(database_url, query.format(Identifier("ledgerfold", each)))
    } <= MAY_BE_EMPTY
    assert rows(database_url, "select distinct kind from ledgerfold.coverage order by 1") == [
        ("accepted_gap",),
        ("imported",),
        ("scanned",),
    ]


@every_release
def test_it_migrates_to_the_declared_schema(restored, database_url, other_url):
    restore(other_url, DECLARATION)
    assert catalog(database_url) == catalog(other_url)


@every_release
async def test_it_answers_as_it_did_before_and_after_a_rebuild_and_verifies(dump, restored, database_url):
    live = await builds.read_builds(restored.database)
    raised = {each.projection for each in live if each.version < BUILT_IN[each.projection].version}
    async with serving_all(database_url) as api:
        await assert_answers(api, {name: each for name, each in recorded(dump).items() if name not in raised})
        await restored.reindex()
        await assert_answers(api, recorded(dump))
    assert await verified(database_url, "log", "models") is True


@every_release
async def test_a_worker_goes_on_from_it_though_other_code_built_its_tables(restored, database_url):
    await restored.database.rows("update ledgerfold.builds set fingerprint = 'of another release'")
    before, epoch = await restored.logged_ids(), (await restored.coverage()).epoch
    sent = transfer(restored.chain, amount=4000)
    restored.chain.close()

    async def is_rebuilt():
        live = [each for each in await builds.read_builds(restored.database) if each.state == "live"]
        current = all(each.fingerprint == BUILT_IN[each.projection].fingerprint for each in live)
        return current and await restored.is_caught_up()

    await restored.run_until(is_rebuilt)
    coverage = await restored.coverage()
    assert (await restored.logged_ids(), coverage.epoch, coverage.halt) == ([*before, sent], epoch, None)
    async with serving_all(database_url) as api:
        account = await api.json(f"/api/v1/models/token/accounts/{BO}")
    assert int(account["item"]["received"]) == 1 + 10**30 + 2 + 300 + 4000
