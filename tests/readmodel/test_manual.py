import importlib
import re
from pathlib import Path

from ledgerfold.indexer.simulator import xdr


async def test_the_manuals_projection_folds_as_written(chain, indexer, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/projections.md").read_text()
    (tmp_path / "manual_supply.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.syspath_prepend(tmp_path)
    example = importlib.import_module("manual_supply")
    for amount in (5, 7):
        chain.emit(xdr.contract(1), [xdr.symbol("mint"), xdr.address(xdr.account(1))], xdr.i128(amount))
    chain.close()
    indexer.projections = [example.supply]
    await indexer.watch({xdr.contract(1): ["supply"]})
    await indexer.catch_up()
    assert await indexer.rows(example.Holder) == [example.Holder(xdr.account(1), 12, 2)]
