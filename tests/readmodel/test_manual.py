import importlib
import re
from pathlib import Path

from ledgerfold.indexer.simulator import xdr
from tests.api.serving import serving


async def test_the_manuals_projection_folds_and_serves_as_written(chain, indexer, database_url, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/projections.md").read_text()
    first, *rest = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "manual_supply.py").write_text(first + next(each for each in rest if "@supply.get" in each))
    monkeypatch.syspath_prepend(tmp_path)
    example = importlib.import_module("manual_supply")
    for amount in (5, 7):
        chain.emit(xdr.contract(1), [xdr.symbol("mint"), xdr.address(xdr.account(1))], xdr.i128(amount))
    chain.close()
    indexer.projections = [example.supply]
    await indexer.watch({xdr.contract(1): ["supply"]})
    await indexer.catch_up()
    assert await indexer.rows(example.Holder) == [example.Holder(xdr.account(1), 12, 2)]
    async with serving(database_url, [example.supply]) as api:
        assert await api.json("/supply/top", least=12) == [{"address": xdr.account(1), "minted": "12"}]
        assert (await api.json(f"/supply/holders/{xdr.account(1)}"))["mints"] == 2
