"""Runs the commands of the page on backups, as they are written there."""

import asyncio
import os
from dataclasses import replace

import pytest

from ledgerfold.schema.database import Database
from tests.api.serving import transfer
from tests.docs import shell
from tests.docs.pages import blocks
from tests.indexer import test_webhooks
from tests.indexing import Indexer
from tests.processes import Commands
from tests.schema.dumps import client_programs, recorded, rows
from tests.schema.restored import assert_answers, serving_all

pytestmark = pytest.mark.services

receiver = test_webhooks.receiver

DUMP, RESTORE, DUMP_EMBEDDED, RESTORE_EMBEDDED, DUMP_FACTS = blocks("docs/backup.md", "sh")


@pytest.fixture
def commands(postgres):
    with Commands(PATH=f"{client_programs(postgres)}:{os.environ['PATH']}") as commands:
        yield commands


@pytest.fixture
def run(commands):
    return lambda script, url="": asyncio.to_thread(shell.run, commands, "", script, DATABASE_URL=url)


async def test_a_dump_moves_to_the_embedded_server_and_back(dump, restored, database_url, other_url, commands, run):
    await run(DUMP, database_url)
    await run(f"{RESTORE_EMBEDDED}rm ledgerfold.dump\n{DUMP_EMBEDDED}")
    await run(RESTORE, other_url)
    async with serving_all(other_url) as api:
        await assert_answers(api, recorded(dump))


def test_embedded_passes_on_a_failure_and_refuses_beside_a_server_of_your_own(commands, database_url):
    assert commands.run("embedded", "pg_restore", "missing.dump").code == 1
    refused = commands.run("embedded", "psql", DATABASE_URL=database_url)
    assert (refused.code, "names a server of your own" in refused.stderr) == (1, True)


async def test_read_models_and_the_archive_may_be_left_out(dump, restored, database_url, other_url, run):
    await run(DUMP_FACTS.replace("quarantine", "quarantine|responses|response_counts"), database_url)
    await run(f"{RESTORE}ledgerfold reindex", other_url)
    answers = recorded(dump)
    answers["facts"] = {
        path: each for path, each in answers["facts"].items() if "/sources/" not in path and "provenance" not in path
    }
    async with serving_all(other_url) as api:
        await assert_answers(api, answers)
    assert rows(other_url, "select 1 from ledgerfold.responses") == []


async def test_after_going_back_a_stream_repeats_nothing_and_a_webhook_repeats_its_ids(
    restored, database_url, other_url, run, receiver
):
    async def deliver(indexer, total):
        async with test_webhooks.sending(indexer.database, replace(receiver.webhook(), name="paid")):
            await indexer.run_until(lambda: len(receiver.attempts) == total)

    await run(DUMP, database_url)
    async with serving_all(database_url) as api, api.listen() as stream:
        lost = transfer(restored.chain)
        restored.chain.close()
        await deliver(restored, 1)
        assert await stream.ids(1) == [lost]

    await run(RESTORE, other_url)
    later = transfer(restored.chain)
    restored.chain.close()
    async with Database(other_url) as database, serving_all(other_url) as api, api.listen(stream.last_id) as stream:
        await deliver(Indexer(database, restored.chain, restored.endpoint.url), 3)
        assert await stream.ids(1) == [later]
    assert receiver.attempts == [f"paid_{each}_1" for each in (lost, lost, later)]
