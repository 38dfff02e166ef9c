import pytest

from tests.readmodel.tally import CONTRACT, tally


@pytest.fixture
async def tallying(indexer):
    indexer.projections = [tally()]
    await indexer.watch({CONTRACT: ["tally"]})
    return indexer
