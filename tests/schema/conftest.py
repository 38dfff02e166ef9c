import pytest

from ledgerfold.indexer.simulator import Simulator
from ledgerfold.schema.database import Database
from ledgerfold.schema.migrate import migrate
from ledgerfold.scripts import fixtures
from ledgerfold.scripts.watches import BUILT_IN
from tests.indexing import Indexer
from tests.schema.dumps import DUMPS, restore
from tests.schema.restored import last_chain

other_url = fixtures.database_url  # a second empty database


@pytest.fixture
def dump():
    return DUMPS[-1]


@pytest.fixture
async def restored(dump, database_url):
    """An indexer on that dump, migrated, with the chain that it stopped on. Its worker is not started."""
    restore(database_url, dump)
    chain = last_chain()
    async with Database(database_url) as database:
        async with database.connection() as connection:
            await migrate(connection)
        with Simulator(chain) as node:
            indexer = Indexer(database, chain, node.url)
            indexer.projections = list(BUILT_IN.values())
            yield indexer
            await indexer.stop()
