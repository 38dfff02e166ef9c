import pytest
from hypothesis import settings

from ledgerfold.indexer.simulator import Chain, Simulator
from ledgerfold.schema.database import Database
from ledgerfold.schema.migrate import migrate
from tests.indexing import Indexer

pytest_plugins = ["tests.postgres"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
async def database(database_url):
    async with Database(database_url) as database:
        async with database.connection() as connection:
            await migrate(connection)
        yield database


@pytest.fixture
def chain():
    return Chain()


@pytest.fixture
def node(chain):
    with Simulator(chain) as node:
        yield node


@pytest.fixture
async def indexer(database, chain, node):
    indexer = Indexer(database, chain, node.url)
    yield indexer
    await indexer.stop()
