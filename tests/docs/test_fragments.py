"""Fragments of the manual, each given what it takes for granted."""

from collections import namedtuple

import msgspec
from jinja2 import ChoiceLoader, DictLoader
from litestar import Response, get

from ledgerfold.api import console
from ledgerfold.api.backend import HttpRequest, backend_of
from ledgerfold.api.console import pages
from ledgerfold.indexer.markets.adapter import Sources
from ledgerfold.indexer.markets.contracts import Contracts, fetch
from ledgerfold.indexer.simulator import Fault, xdr
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.rpc import Rpc
from ledgerfold.scripts.settings import Settings
from ledgerfold.scripts.watches import watch_list
from tests.api.serving import serving
from tests.docs.pages import block
from tests.risk.logged import state_of


async def no_account(address):
    return None


async def test_markets_are_simulated_and_a_new_adapter_reads_one(chain, node):
    names = {
        "chain": chain,
        "node": node,
        "Fault": Fault,
        "Sources": Sources,
        "raw": msgspec.to_builtins(state_of("blend")),
    }
    names["VaultState"] = namedtuple("VaultState", "admin total fetched_at")
    exec(block("docs/markets.md", "python", "MarketActivity"), names)
    exec(block("docs/markets.md", "python", "VaultState"), names)
    pool = names["activity"].targets[0].contract_id
    chain.state.define(pool, "total_assets", lambda: xdr.i128(12))
    async with Rpc(Endpoint(node.url)) as rpc:
        sources = Sources(Contracts(rpc, await fetch(rpc, [])), no_account, lambda: 7)
        state = await names["read"](sources, pool)
        admin = (await sources.contracts.instance(pool))["Admin"]
    assert (state.admin.address, state.total, state.fetched_at, node.faults_pending) == (admin, "12", 7, 1)


async def test_a_page_is_added_to_the_console(database_url, monkeypatch):
    names = {
        "__name__": __name__,
        "get": get,
        "Response": Response,
        "HttpRequest": HttpRequest,
        "backend_of": backend_of,
        "render": pages.render,
    }
    exec(block("docs/console.md", "python"), names)
    template = DictLoader({"gaps.html": "{{ status.contracts | length }} contracts"})
    monkeypatch.setattr(pages._templates, "loader", ChoiceLoader([template, pages._templates.loader]))
    monkeypatch.setattr(console, "HANDLERS", [*console.HANDLERS, names["gaps"]])
    async with serving(database_url) as api:
        await api.until_migrated()
        assert (await api.get("/gaps")).text == "0 contracts"


def test_a_project_file_names_what_to_index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ledgerfold.toml").write_text(block("docs/operations.md", "toml"))
    assert list(watch_list([], Settings()).values()) == [["token"]]
