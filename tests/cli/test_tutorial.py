import re
from pathlib import Path

import pytest

from ledgerfold.indexer.simulator import Chain, xdr

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
FACTORY, FIRST, SECOND, STRANGER, XLM, USDC, EURC = map(xdr.contract, range(1, 8))


@pytest.fixture
def chain():
    return Chain()


def block(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def create(chain, pair, token_0, token_1):
    addresses = {"pair": xdr.address(pair), "token_0": xdr.address(token_0), "token_1": xdr.address(token_1)}
    data = xdr.struct(addresses, new_pairs_length=xdr.u32(1))
    chain.emit(FACTORY, [xdr.string("SoroswapFactory"), xdr.symbol("new_pair")], data)


def swap(chain, pair, sold_0, sold_1):
    data = xdr.struct(amount_0_in=xdr.i128(sold_0), amount_1_in=xdr.i128(sold_1), to=xdr.account_address(1))
    chain.emit(pair, [xdr.string("SoroswapPair"), xdr.symbol("sync")], xdr.void())
    chain.emit(pair, [xdr.string("SoroswapPair"), xdr.symbol("swap")], data)


def test_the_tutorial_runs_as_written(chain, ledgerfold):
    assert (block("python") + block("toml")).count("\n") < 60
    (ledgerfold.folder / "amm.py").write_text(block("python"))
    (ledgerfold.folder / "ledgerfold.toml").write_text(block("toml").replace("C…", FACTORY))
    create(chain, FIRST, XLM, USDC)
    swap(chain, FIRST, 2**100, 0)
    swap(chain, STRANGER, 9, 0)
    chain.close(3)
    running = ledgerfold.start(*block("sh").split()[1:])
    every, by_token, one, children = re.findall(r"`(/api/[^`]+)`", PAGE)

    def volumes():
        items = (ledgerfold.get(every) or {"items": []})["items"]
        return {each["address"]: (each["volume_0"], each["volume_1"], each["swaps"]) for each in items}

    running.until(lambda: volumes() == {FIRST: (str(2**100), "0", 1)})
    create(chain, SECOND, EURC, USDC)
    swap(chain, SECOND, 0, 7)
    swap(chain, FIRST, 1, 0)
    chain.close()
    running.until(lambda: volumes() == {FIRST: (str(2**100 + 1), "0", 2), SECOND: ("0", "7", 1)})
    path, name, _ = re.split("[?=]", by_token)
    assert [each["address"] for each in ledgerfold.get(path, **{name: EURC})["items"]] == [SECOND]
    assert ledgerfold.get(one.replace("C…", FIRST))["item"]["swaps"] == 2
    assert len(ledgerfold.get(children)["items"]) == 2
    assert running.stop() == 0
