"""Hand-made DAO histories, folded by a real worker and read over HTTP."""

import pytest

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.xdr import u32
from ledgerfold.readmodel.dao import dao as projection
from tests.api.serving import serving
from tests.dao.writing import emit

DAO, OTHER_DAO, TOKEN, OTHER_TOKEN = map(xdr.contract, range(1, 5))
ANA, BO, CY, ADMIN = map(xdr.account, range(1, 5))
DUE = 2_000_000_000  # Unix seconds


class History:
    def __init__(self, indexer, api):
        self.indexer, self.chain, self.api = indexer, indexer.chain, api
        self.json = api.json

    def emit(self, symbol, *items, contract=DAO, **options):
        return emit(self.chain, symbol, *items, contract=contract, **options)

    def found(self, *members, fee=1000, contract=DAO):
        self.emit("init", xdr.vec(xdr.address(ADMIN)), u32(5100), fee, TOKEN, contract=contract)
        for member in members:
            self.emit("joined", member, fee, contract=contract)

    def lend(self, number, borrower=ANA, amount=100, total=110, *, proposal=None, due=None, asset=TOKEN):
        """With a due time, in the shapes of g4. Returns the ids of its events."""
        proposal = u32(number if proposal is None else proposal)
        if is_named := asset != TOKEN:
            self.emit("loan_asst", proposal, asset)
        return [
            self.emit(
                "loan_req", proposal, borrower, amount, total, *([asset] if due else []), same_operation=is_named
            ),
            self.emit("loan_vote", proposal, BO, True),
            self.emit(
                "loan_appr", u32(number), borrower, amount, *([xdr.u64(due), asset] if due else []), same_operation=True
            ),
        ]

    def attach(self, kind, number, caller=ANA):
        return self.emit("doc_attn", xdr.vec(xdr.symbol(kind)), u32(number), caller)

    async def fold(self, *contracts, **settings):
        """Closes the ledger, and returns its number once it is folded."""
        ledger = self.chain.close()
        contracts = contracts or [DAO]
        await self.indexer.watch({each: ["dao"] for each in contracts}, dict.fromkeys(contracts, settings))
        await self.indexer.catch_up()
        return ledger

    async def column(self, path, name="id", **params):
        """One field of every item of a list."""
        return [item[name] for item in await self.json(f"/frontend{path}", **params)]

    async def walk(self, path, cursor_of, side="before", **params):
        """The items of every page."""
        items = []
        while page := await self.json(f"/frontend{path}", **params):
            assert not any(item in items for item in page)
            items += page
            params[side] = cursor_of(page[-1])
        return items

    async def status(self, url):
        return (await self.api.get(url)).status_code


def place_of(member):
    return f"{member['joined_ledger']}-{member['address']}"


def like(found, **expected):
    differing = {name: found[name] for name in expected if found[name] != expected[name]}
    assert not differing, f"found {differing}"


@pytest.fixture
async def dao(indexer, database_url):
    indexer.projections = [projection]
    async with serving(database_url, [projection]) as api:
        await api.until_migrated()
        yield History(indexer, api)
