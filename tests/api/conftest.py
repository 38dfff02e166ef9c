import pytest
from psycopg.conninfo import make_conninfo

from ledgerfold.indexer.archive.settings import ArchiveSettings
from tests.api.archived import AUDITOR, KEYS
from tests.api.serving import Relay, serving


@pytest.fixture
async def api(database, database_url):
    async with serving(database_url) as client:
        await client.until_migrated()
        yield client


@pytest.fixture
async def relay(database, database_url):
    async with database.connection() as connection:
        relay = Relay(connection.info)
    async with relay:
        relay.conninfo = make_conninfo(database_url, host="127.0.0.1", port=relay.port)
        yield relay


@pytest.fixture
async def auditor(database, database_url):
    async with serving(database_url, keys=KEYS, archive=ArchiveSettings(prune_batch=2)) as client:
        await client.until_migrated()
        client.headers.update(AUDITOR)
        yield client
