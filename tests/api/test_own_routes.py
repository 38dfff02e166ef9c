import pytest

from ledgerfold.api.app import create_app
from ledgerfold.api.backend import Backend
from ledgerfold.api.settings import ApiSettings
from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel import (
    I128,
    Address,
    Event,
    Json,
    Number,
    Projection,
    Reader,
    Row,
    Rows,
    Struct,
    Topic,
    as_json,
    event,
    table,
)  # fmt: skip
from ledgerfold.readmodel.declarations import DeclarationError
from tests.api.serving import ANA, BO, CY, OTHER, TOKEN, serving


@event("paid")
class Paid(Event):
    payer: Topic[Address]
    parts: list[I128]


@table("payers", key="address")
class Payer(Row):
    address: Address
    total: int
    detail: Json


class Sum(Struct, rename="camel"):
    grand_total: int | None
    payers: Number


bills = Projection("bills", version=1)


@bills.on
def paid(event: Paid, payers: Rows[Payer]) -> None:
    payers.add(Payer(event.payer, sum(event.parts), as_json({'"\\\n': event.parts})))


@bills.get("/bills/sum")
async def total(reader: Reader, least: int, but: str = "") -> list[Sum]:
    """What was paid."""
    query = """select sum(total) grand_total, count(*) payers from payers
               where total >= %(least)s and address <> %(but)s;"""
    return await reader.sql(Sum, query, least=least, but=but)


@bills.get("/bills/payers/{who}")
async def payer(reader: Reader, who: Address) -> Payer | None:
    return next(iter(await reader.find(Payer, address=who)), None)


@bills.get("/bills/wipe")
async def wipe(reader: Reader) -> list[Sum]:
    return await reader.sql(Sum, "delete from ledgerfold.builds returning 1 grand_total, 1 payers")


@bills.get("/bills/twice")
async def twice(reader: Reader) -> list[Sum]:
    one = "select 1 grand_total, 1 payers"
    return await reader.sql(Sum, f"{one}) first; delete from ledgerfold.quarantine; select * from ({one}")


async def test_routes_read_one_deployment_under_the_apis_rules(chain, indexer, database_url):
    async def pay(contract, who, amount):
        chain.emit(contract, [xdr.symbol("paid"), xdr.address(who)], xdr.vec(xdr.i128(amount)))
        chain.close()
        await indexer.catch_up()

    indexer.projections = [bills]
    await indexer.watch({TOKEN: ["bills"], OTHER: ["bills"]})
    await pay(TOKEN, ANA, 2**100)
    await pay(OTHER, BO, 7)
    async with serving(database_url, [bills], min_ledger_wait=0.01) as api:
        asked = {"contract": TOKEN, "least": 1, "but": "' or '%s"}
        assert await api.json("/bills/sum", **asked) == [{"grandTotal": str(2**100), "payers": 1}]
        await pay(TOKEN, BO, 1)
        assert await api.json("/bills/sum", **asked) == [{"grandTotal": str(2**100 + 1), "payers": 2}]

        ahead = await api.get("/bills/sum", params=asked | {"minLedger": 10**9})
        assert ahead.json()["code"] == "LEDGER_NOT_REACHED"

        row = await api.json(f"/bills/payers/{BO}", contract=OTHER)
        assert (row["total"], row["detail"]) == ("7", {'"\\\n': ["7"]})
        assert row == (await api.json(f"/api/v1/models/bills/payers/{BO}", contract=OTHER))["item"]

        refusals = {"sum?": 400, "sum?least=x&": 400, "payers/G?": 400, f"payers/{CY}?": 404}
        refusals |= {"wipe?": 500, "twice?": 500}
        for url, status in refusals.items():
            response = await api.get(f"/bills/{url}contract={TOKEN}")
            assert (response.status_code, "correlationId" in response.json()) == (status, True)
            assert "x-ratelimit-limit" in response.headers

        document = await api.json("/docs/json")
        described = document["paths"]["/bills/sum"]["get"]
        assert described["summary"] == "What was paid."
        assert [(each["name"], each["required"]) for each in described["parameters"][:2]] == [
            ("least", True),
            ("but", False),
        ]
        assert document["components"]["schemas"]["Sum"]["properties"] == {
            "grandTotal": {"anyOf": [{"type": "string"}, {"type": "null"}]},
            "payers": {"type": "integer"},
        }


@pytest.mark.parametrize("path", ["/ready/{who}/x", "/{who}", "/api/v1/models/a/{who}", "/frontend/api/loans/{who}"])
def test_a_clash_is_refused_with_its_line(path):
    projection = Projection("clashing", version=1)
    projection.get("/ready/{who}/x")(payer)
    projection.get(path)(payer)
    with pytest.raises(DeclarationError, match=r"test_own_routes.py:\d+: .* clashes with"):
        create_app(Backend("", [projection], ApiSettings()))
