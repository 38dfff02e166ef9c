"""The `Reader` that a projection's own route is given."""

import pytest

from ledgerfold.readmodel import Struct
from ledgerfold.readmodel.builds import live_build
from ledgerfold.readmodel.reading import BuildReader
from tests.readmodel.tally import CONTRACT, Counter, emit


@pytest.fixture
async def reader(chain, database, tallying):
    for name, amount in [("a", 1), ("b", 2), ("c", 6), ("d", 1)]:
        emit(chain, name, amount=amount)
    emit(chain, "b", "link", other="a")
    chain.close()
    await tallying.catch_up()
    return BuildReader(database, await live_build(database, "tally"), CONTRACT)


async def test_none_finds_the_rows_that_hold_it(reader):
    async def names(**equal):
        return "".join(row.name for row in await reader.find(Counter, **equal))

    assert await names(successor=None) == "acd"
    assert await names(successor=None, total=1) == "ad"
    assert await names(successor="a") == "b"
    assert await names(name=None) == ""


async def test_a_sum_or_a_mean_takes_the_type_of_its_field(reader):
    class Figures(Struct):
        mean: float
        summed: float
        top: int

    query = "select avg(total) mean, sum(total) summed, {} top from counters"
    assert repr(await reader.sql(Figures, query.format("max(total) * 1.0"))) == repr([Figures(2.5, 10.0, 6)])
    with pytest.raises(ValueError, match=r"Figures\.top is an int, but the query gave 2\.5"):
        await reader.sql(Figures, query.format("avg(total)"))
