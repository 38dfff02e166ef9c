import asyncio

import pytest
from psycopg.sql import SQL

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.position import ledger_of
from ledgerfold.readmodel.builds import live_build
from ledgerfold.readmodel.dao.tables import Notification
from tests.dao.signing import ANA, BO, CY, DAO, OTHER_DAO, Wallet, api_copy, index_daos, join, publish

PAYEE = xdr.contract(99)
READ_ALL = f"/api/notifications/read-all?address={ANA.address}"


@pytest.fixture
async def api(chain, indexer, database_url):
    """Ana has notifications 1, 3 and 4, Bo has 2 and a contract has 5. Ana has one more in the other DAO."""
    for wallet in (ANA, BO, ANA, ANA):
        join(chain, wallet.address)
    publish(chain, "tre_prop", xdr.vec(xdr.u32(0), xdr.i128(5), xdr.address(PAYEE), xdr.boolean(False)))
    publish(chain, "tre_exec", xdr.vec(xdr.u32(0), xdr.i128(5), xdr.address(PAYEE)))
    join(chain, ANA.address, OTHER_DAO)
    await index_daos(indexer)
    async with api_copy(database_url) as api:
        yield api


async def flags(api, address=ANA.address, **params):
    return [(row["id"], row["read"]) for row in await api.json("/api/notifications", address=address, **params)]


async def test_the_frontend_reads_a_bare_array_without_signing(api, indexer):
    event = (await indexer.logged())[1]
    response = await api.get("/frontend/api/notifications", params={"address": BO.address, "limit": 50})
    assert response.headers["cache-control"] == "private, no-cache"
    assert response.json() == [
        {
            "id": 2,
            "address": BO.address,
            "type": "success",
            "title": "Welcome",
            "message": "You are now a member of the DAO.",
            "ledger": ledger_of(event.id),
            "tx_hash": event.tx_hash,
            "event_id": event.id,
            "created_at": (await indexer.rows(Notification, DAO))[1].created_at.strftime("%Y-%m-%dT%H:%M:%S.000Z"),
            "read": False,
        }
    ]


async def test_notifications_are_paged_newest_first_within_one_dao(api):
    assert await flags(api, limit=2) == [(4, False), (3, False)]
    assert await flags(api, before=3) == await flags(api, contract=OTHER_DAO) == [(1, False)]
    assert await flags(api, CY.address) == await flags(api, contract="unknown") == []
    for query in ["", "address=", "address=x", *(f"address={ANA.address}&{bad}" for bad in ["before=", "limit=201"])]:
        assert (await api.refusal(f"/api/notifications?{query}"))[0] == 400


async def test_an_id_of_zero_or_too_large_to_exist_matches_nothing(api):
    assert (await flags(api, before=0), len(await flags(api, before=10**30))) == ([], 3)
    for number in (0, 2**31, 10**30):
        assert (await ANA.send(api, "PATCH", f"/api/notifications/{number}/read")).status_code == 404


async def test_contract_and_muxed_addresses_are_looked_up_and_a_muxed_signer_owns_its_account(api):
    muxed = Wallet(1, muxed_id=7)
    assert await flags(api, PAYEE) == [(5, False)]
    assert await flags(api, muxed.address) == await flags(api, ANA.address.lower()) == await flags(api)
    assert (await muxed.send(api, "PATCH", "/api/notifications/1/read")).json()["address"] == ANA.address
    response = await muxed.send(api, "PATCH", f"/api/notifications/read-all?address={muxed.address}")
    assert response.json() == {"updated": 2}


async def test_a_read_flag_shows_at_once_on_another_copy_and_survives_a_rebuild(api, indexer, database_url):
    async with api_copy(database_url) as other:
        unread = (await other.json("/api/notifications", address=ANA.address))[1]
        for _ in range(2):
            response = await ANA.send(api, "PATCH", "/frontend/api/notifications/3/read")
            assert response.json() == unread | {"read": True}
        assert await flags(other) == [(4, False), (3, True), (1, False)]
        await indexer.reindex()
        assert await flags(other) == [(4, False), (3, True), (1, False)]


async def test_read_all_marks_each_of_the_signer_s_own_once(api):
    async def unread_count():
        return (await api.json(f"/api/members/{ANA.address}/summary"))["unread_notifications"]

    await ANA.send(api, "PATCH", "/api/notifications/3/read")
    assert await unread_count() == 2
    responses = await asyncio.gather(*(ANA.send(api, "PATCH", f"/frontend{READ_ALL}") for _ in range(4)))
    assert sum(each.json()["updated"] for each in responses) == 2
    assert await unread_count() == 0
    assert (await flags(api, BO.address), await flags(api, contract=OTHER_DAO)) == ([(2, False)], [(1, False)])


async def test_marking_is_refused_in_the_documented_order_and_changes_nothing(api):
    unsigned = ["/api/notifications/abc/read", READ_ALL, "/api/notifications/read-all"]
    assert [(await api.patch(path)).status_code for path in unsigned] == [401, 401, 400]
    signed = ["/api/notifications/abc/read", "/api/notifications/9/read", "/api/notifications/1/read", READ_ALL]
    assert [(await BO.send(api, "PATCH", path)).status_code for path in signed] == [400, 404, 403, 403]
    assert await flags(api) == [(4, False), (3, False), (1, False)]


async def test_a_flag_for_an_event_of_another_chain_does_not_count(api, indexer, database):
    event = (await indexer.logged())[1]
    await database.rows("insert into ledgerfold.read_flags values (%s, %s, %s)", [BO.address, event.id, "f" * 64])
    assert await flags(api, BO.address) == [(2, False)]


async def test_an_imported_event_s_unknown_hash_is_null(api, database):
    table = (await live_build(database, "dao")).name_of(Notification.__table__)
    await database.rows(SQL("update {} set tx_hash = repeat('0', 64)").format(table))
    assert (await BO.send(api, "PATCH", "/api/notifications/2/read")).json()["tx_hash"] is None
    assert await flags(api, BO.address) == [(2, True)]


@pytest.mark.parametrize("rest", ["?", "/1?", f"?address={ANA.address}&"])
async def test_private_notifications_are_not_served_as_a_table(api, database_url, rest):
    async with api_copy(database_url, private_notifications=True) as private:
        assert (await api.get(f"/api/v1/models/dao/notifications{rest}contract={DAO}")).status_code == 200
        assert (await private.get(f"/api/v1/models/dao/notifications{rest}contract={DAO}")).status_code == 403
        assert (await private.get(f"/api/v1/models/dao/members?contract={DAO}")).status_code == 200


@pytest.mark.parametrize("path", [f"/api/notifications?address={ANA.address}", f"/api/members/{ANA.address}/summary"])
async def test_a_setting_demands_the_owner_s_signature(api, database_url, path):
    async with api_copy(database_url, private_notifications=True) as private:
        assert (await ANA.send(private, "GET", path)).json() == (await api.get(path)).json()
        assert (await private.get(path)).status_code == 401
        assert (await BO.send(private, "GET", path)).status_code == 403
