import base64
from datetime import UTC, date, datetime, timedelta
from urllib.parse import quote

import pytest

from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel import U32, Event, Number, Projection, Row, Rows, event, table
from tests.api.serving import ANA, BO, CY, OTHER, TOKEN, transfer

ACCOUNTS, MOVEMENTS = "/api/v1/models/token/accounts", "/api/v1/models/token/movements"
CELLS = "/api/v1/models/sheet/cells"


@event("wrote")
class Wrote(Event):
    n: U32


@table("cells", key=("name", "at", "big", "raw"), indexes=["odd", "day", "share", "through", "big"])
class Cell(Row):
    name: str
    at: datetime
    big: int
    raw: bytes
    odd: bool
    day: date
    share: float
    through: Number  # also a column of the checkpoint
    note: int | None = None


sheet = Projection("sheet", version=1)


@sheet.on
def wrote(event: Wrote, cells: Rows[Cell]) -> None:
    n, at = event.n, datetime(2026, 1, 1, tzinfo=UTC) + timedelta(microseconds=event.n % 3)
    cells.add(Cell(f"a/é {n % 2}", at, (n % 5 - 2) * 2**200, bytes([n]), n % 2 == 1, at.date(), n % 4 / 4, n % 3))


async def fold(indexer, wanted):
    indexer.chain.close()
    await indexer.watch(wanted)
    await indexer.catch_up()


@pytest.fixture
async def cells(indexer, chain):
    """Folded by a projection that the API was not given."""
    indexer.projections = [sheet]
    for n in range(30):
        chain.emit(TOKEN, [xdr.symbol("wrote")], xdr.u32(n))
    await fold(indexer, {TOKEN: ["sheet"]})


async def test_a_doubled_slash_before_the_table_is_one_as_on_any_route(api, cells):
    for path in (f"/{CELLS}", CELLS.replace("/sheet/", "//sheet//")):
        assert await api.json(f"http://{api.base_url.netloc.decode()}{path}") == await api.json(CELLS)


async def test_rows_come_with_exact_amounts_and_the_ledgers_that_they_cover(api, indexer, chain):
    events = {name: transfer(chain, amount=2**127 - 1) for name in ("first_event", "last_event")}
    chain.emit(TOKEN, [xdr.symbol("transfer")], xdr.void())
    await fold(indexer, {TOKEN: ["token"]})
    covered = {"contractId": TOKEN, "fromLedger": chain.oldest, "toLedger": chain.latest, "quarantined": 1, "gaps": []}
    total = 2**128 - 2
    bo = {"address": BO, "received": str(total), "sent": "0", "net": str(total), **events}
    ana = {"address": ANA, "received": "0", "sent": str(total), "net": str(-total), **events}
    page = await api.json(ACCOUNTS)
    assert (page["items"], page["coverage"]) == (sorted([ana, bo], key=lambda row: row["address"]), covered)
    assert await api.json(f"{ACCOUNTS}/{BO}") == {"item": bo, "coverage": covered}
    assert (await api.refusal(f"{ACCOUNTS}/{CY}"))[:2] == (404, "NOT_FOUND")
    await indexer.reindex()
    assert await api.json(ACCOUNTS) == page


async def test_every_type_of_column_pages_filters_and_keys(api, indexer, cells):
    rows, [first, *_] = (await api.json(CELLS))["items"], await indexer.logged_ids()
    assert rows[0] == {
        "name": "a/é 0", "at": "2026-01-01T00:00:00Z", "big": str(-(2**201)), "raw": "00",
        "odd": False, "day": "2026-01-01", "share": 0.0, "through": 0, "note": None,
        "first_event": first, "last_event": first,
    }  # fmt: skip
    assert len(rows) == 30
    filters = [{name: rows[17][name]} for name in Cell.__table__.filters]
    for wanted in [{}, *filters, filters[0] | filters[4], filters[1] | filters[5]]:
        expected = [row for row in rows if wanted.items() <= row.items()]
        assert await api.everything(CELLS, limit=4, **wanted) == expected
        assert await api.everything(CELLS, limit=4, order="desc", **wanted) == expected[::-1]
    key = "/".join(quote(rows[17][name], safe="") for name in Cell.__table__.key)
    assert (await api.json(f"{CELLS}/{key}"))["item"] == rows[17]


async def test_a_cursor_that_contradicts_the_filter_is_refused(api, cells):
    cursor = (await api.json(CELLS, limit=1, name="a/é 0"))["nextCursor"]
    response = await api.get(CELLS, params={"name": "a/é 1", "cursor": cursor})
    assert (response.status_code, response.json()["error"].split()[0]) == (400, "cursor")


async def test_a_bad_filter_key_or_cursor_is_refused_by_name(api, cells):
    forged = ['["a"]', "[1,2,3,4]", '["\\u0000","2026-01-01T00:00:00Z","1","00"]', '["a","x","1","00"]', "[" * 5000]
    bad = {
        "name": ["%00", "%ff", "a" * 513],
        "big": ["", "1.5", "9" * 309, "%D9%A1"],
        "through": [str(2**63)],
        "share": ["NaN", "1e999"],
        "odd": ["1"],
        "day": ["2026-13-01"],
        "cursor": ["!", "%ff", *(base64.urlsafe_b64encode(each.encode()).decode() for each in forged)],
    }
    for name, values in bad.items():
        for value in values:
            status, _, error = await api.refusal(f"{CELLS}?{name}={value}")
            assert (status, error.split()[0]) == (400, name), value
    for at in ("2026-01-01T00:00:00", "0001-01-01T00:00:00+23:00"):
        assert (await api.refusal(f"{CELLS}/a/{at}/1/00"))[2].startswith("at must be")
    assert (await api.refusal(f"{CELLS}/a"))[::2] == (400, "The key of cells must be given as name/at/big/raw.")
    assert (await api.refusal(f"{CELLS}?note=1"))[::2] == (
        400,
        "note is not indexed. Filter by: name, odd, day, share, through, big.",
    )


async def test_deployments_never_blend(api, indexer, chain):
    ours, theirs = transfer(chain), transfer(chain, contract=OTHER)
    for wanted in ({TOKEN: ["token"], OTHER: ["token"]}, {"all": ["token"]}):
        await fold(indexer, wanted)
        for contract, sent in ((TOKEN, ours), (OTHER, theirs)):
            page = await api.json(MOVEMENTS, contract=contract)
            assert ([row["id"] for row in page["items"]], page["coverage"]["toLedger"]) == ([sent], chain.latest)
        assert (await api.refusal(MOVEMENTS))[::2] == (
            400,
            "contract must be given, because token folds more than one.",
        )
    unseen = await api.json(MOVEMENTS, contract=xdr.contract(9))
    assert (unseen["items"], unseen["coverage"]["toLedger"]) == ([], chain.latest)


async def test_a_deployment_that_is_not_folded_yet_is_empty_and_covers_nothing(api, indexer):
    await indexer.watch({TOKEN: ["token"], OTHER: []})
    covered = {"contractId": TOKEN, "fromLedger": None, "toLedger": None, "quarantined": 0, "gaps": []}
    assert await api.json(ACCOUNTS) == {"items": [], "nextCursor": None, "coverage": covered}
    for url in (f"{ACCOUNTS}?contract={OTHER}", "/api/v1/models/token/none", "/api/v1/models/none/accounts"):
        assert (await api.refusal(url))[:2] == (404, "NOT_FOUND")
