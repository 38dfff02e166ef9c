import pytest

from ledgerfold.api.dao.users import failures
from ledgerfold.indexer.continuity import Reorg, halt
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.position import ledger_of
from ledgerfold.readmodel.dao.model import Dao
from ledgerfold.readmodel.dao.tables import Notification
from tests.dao.signing import ANA, BO, CY, DAO, OTHER_DAO, STRANGER, api_copy, index_daos, join, publish

FAILED, AUDIT, CLEAR = "/api/admin/failed-events", "/api/admin/audit-log", "/api/admin/clear-reorg"
BATCH = f"{FAILED}/batch-resolve"


@pytest.fixture
async def bad(chain, indexer):
    """Ana is an admin of one DAO and Bo of the other. Failed rows 1 and 2 are of hers, and 3 is of his."""
    publish(chain, "init", xdr.vec(xdr.vec(xdr.address(ANA.address)), xdr.u32(5100), xdr.i128(1), xdr.address(DAO)))
    publish(chain, "admin_add", xdr.address(BO.address), OTHER_DAO)
    ids = [publish(chain, "joined", xdr.string("secret"))]
    chain.close()
    ids.append(publish(chain, "staked", xdr.void()))
    await index_daos(indexer)
    ids.append(publish(chain, "joined", xdr.void(), OTHER_DAO))
    await index_daos(indexer)
    return ids


@pytest.fixture
async def api(bad, database_url):
    async with api_copy(database_url, operators=(CY.address,)) as api:
        yield api


async def listed(api, **params):
    response = await api.get(FAILED, params=params)
    return [row["id"] for row in response.json()], int(response.headers["x-total-count"])


async def resolve(api, wallet, ids, **more):
    return await wallet.send(api, "POST", BATCH, json={"ids": ids, "resolution": "ignored", **more})


async def audited(api, wallet, **params):
    return [row["id"] for row in (await wallet.send(api, "GET", AUDIT, params=params)).json()]


async def test_the_frontend_gets_a_category_for_each_failure_and_never_its_text(api, bad):
    row = (await api.json(f"/frontend{FAILED}"))[-1]
    assert row.pop("created_at").endswith("Z")
    assert row == {
        "id": 1,
        "event_id": bad[0],
        "contract_id": DAO,
        "symbol": "joined",
        "ledger": ledger_of(bad[0]),
        "error": "decode_error",
        "resolved_at": None,
        "resolution": None,
    }


async def test_failures_are_filtered_and_counted_apart_from_the_cursor(api, bad):
    await resolve(api, ANA, [1])
    assert await listed(api) == await listed(api, unresolved="false", before=10**30) == ([3, 2, 1], 3)
    assert await listed(api, before=3, limit=1) == ([2], 3)
    assert await listed(api, before=0) == ([], 3)
    assert await listed(api, unresolved="true") == ([3, 2], 2)
    assert await listed(api, symbol="joined", contract=DAO) == ([1], 1)
    assert await listed(api, from_ledger=ledger_of(bad[1]), to_ledger=ledger_of(bad[1])) == ([2], 1)
    wrong = "symbol= symbol=%20 symbol=%00 symbol=%ff contract=%00 unresolved=yes before= from_ledger=-1"
    for query in [*wrong.split(), "from_ledger=2&to_ledger=1", "from_ledger=0&to_ledger=10001"]:
        assert (await api.refusal(f"{FAILED}?{query}"))[0] == 400


async def test_the_quarantine_state_counts_each_dao_s_open_failures(api):
    await resolve(api, BO, [3])
    calm = {"escalated": False, "escalated_at": None}
    expected = [{"contract_id": DAO, "failures": 2, **calm}, {"contract_id": OTHER_DAO, "failures": 0, **calm}]
    assert await api.json("/api/admin/quarantine-state") == expected
    assert await api.json("/api/admin/quarantine-state", contract=OTHER_DAO) == expected[1:]


async def test_operator_routes_refuse_the_unsigned_and_any_fresh_key(api, database):
    await halt(database, Reorg(1000, "It differs."))
    claim = {"x-admin-address": ANA.address}
    for method, path in [("GET", AUDIT), ("POST", CLEAR), ("POST", BATCH), ("POST", f"{FAILED}/1/re-evaluate")]:
        assert (await api.request(method, path, headers=claim)).status_code == 401
        assert (await STRANGER.send(api, method, path, claim)).status_code == 403
    assert await database.rows("select count(*) from ledgerfold.halts where cleared_at is null") == [(1,)]
    assert await audited(api, CY) == []


async def test_a_removed_admin_has_no_say(api, chain, indexer):
    assert (await resolve(api, ANA, [1])).status_code == 200
    publish(chain, "admin_rem", xdr.address(ANA.address))
    await index_daos(indexer)
    assert (await resolve(api, ANA, [2])).status_code == 403


async def test_whoever_deploys_a_dao_on_a_watched_network_is_no_admin_here(api, chain, indexer):
    publish(chain, "admin_add", xdr.address(STRANGER.address), xdr.contract(13))
    chain.close()
    await indexer.watch({"all": ["dao"]})
    await indexer.catch_up()
    assert (await STRANGER.send(api, "POST", CLEAR)).status_code == 403


async def test_an_admin_of_one_dao_has_no_say_over_another_s_records(api):
    assert (await resolve(api, ANA, [1, 3])).status_code == 403
    assert (await ANA.send(api, "POST", f"{FAILED}/3/re-evaluate")).status_code == 403
    assert await listed(api, unresolved="true") == ([3, 2, 1], 3)
    assert (await resolve(api, CY, [1, 3])).json() == {"resolved": 2}
    ana, bo, cy = [await audited(api, wallet) for wallet in (ANA, BO, CY)]
    assert (len(ana), len(bo), sorted(ana + bo, reverse=True)) == (1, 1, cy)


async def test_an_audit_row_that_names_no_dao_is_for_those_with_a_say_over_all(api, database, indexer):
    await database.rows("insert into ledgerfold.audit_log (admin_address, action, payload) values ('x', 'y', '{}')")
    assert (await audited(api, ANA), await audited(api, CY)) == ([], [1])
    await indexer.watch({DAO: ["dao"]})
    assert (await audited(api, ANA), await audited(api, BO)) == ([1], [])
    assert (await BO.send(api, "POST", CLEAR)).status_code == 403


async def test_a_batch_skips_unknown_and_closed_rows_is_audited_and_outlives_a_rebuild(api, indexer):
    await resolve(api, CY, [2])
    assert (await resolve(api, ANA, [1, 2, 77, 10**30], note="'; --")).json() == {"resolved": 1}
    [row] = (await ANA.send(api, "GET", AUDIT, params={"admin": ANA.address})).json()
    assert row.pop("created_at").endswith("Z")
    assert row == {
        "id": 2,
        "admin_address": ANA.address,
        "action": "resolve_quarantined_event",
        "ip_address": "127.0.0.1",
        "payload": {"ids": [1, 2, 77, 10**30], "resolution": "ignored", "resolved_count": 1, "note": "'; --"},
    }
    pages = [{"limit": 1}, {"before": 2}, {"action": "clear_reorg"}, {"action": ""}]
    assert [await audited(api, ANA, **params) for params in pages] == [[2], [1], [], [2, 1]]
    await indexer.reindex()
    assert await listed(api, unresolved="true") == ([3], 1)


async def test_the_frontend_resolves_a_batch_and_the_list_keeps_those_rows_by_default(api):
    response = await ANA.send(api, "POST", f"/frontend{BATCH}", json={"ids": [1, 2], "resolution": "resolved"})
    assert (response.status_code, response.json()) == (200, {"resolved": 2})
    assert (await listed(api), await listed(api, unresolved="true")) == (([3, 2, 1], 3), ([3], 1))


async def test_a_malformed_batch_is_refused(api):
    fine = b'{"ids":[1],"resolution":"ignored",%b}'
    notes = [b'"note":"\\u0000"', b'"note":"\\ud800"', b'"note":"\xff"', b'"note":1', b'"x":' + b"[" * 9000]
    for body in [b"", b"{", b"[]", b"{}", *(fine % note for note in notes)]:
        assert (await ANA.send(api, "POST", BATCH, content=body)).status_code == 400
    for ids in [[], [0], ["1"], [1.5], [1] * 501]:
        assert (await resolve(api, ANA, ids)).status_code == 400
    assert (await resolve(api, ANA, [1], resolution="replayed")).status_code == 400


async def test_an_action_that_cannot_be_audited_does_not_happen(api, database):
    await halt(database, Reorg(1000, "It differs."))
    await database.rows("alter table ledgerfold.audit_log add check (false)")
    for path in (BATCH, CLEAR, f"{FAILED}/1/re-evaluate"):
        assert (await ANA.send(api, "POST", path, json={"ids": [1], "resolution": "ignored"})).is_error
    assert await listed(api, unresolved="true") == ([3, 2, 1], 3)
    assert await database.rows("select count(*) from ledgerfold.halts where cleared_at is null") == [(1,)]
    assert await database.rows("select 1 from ledgerfold.builds where replay_wanted") == []


async def test_re_evaluate_takes_a_row_id_or_an_event_id_and_unknown_is_404(api, bad, indexer):
    await resolve(api, ANA, [2])
    indexer.start()
    for key, options in [(1, {}), (bad[0], {"json": {}})]:
        response = await ANA.send(api, "POST", f"/frontend{FAILED}/{key}/re-evaluate", **options)
        assert (response.status_code, response.json()) == (422, {"eventId": bad[0], "status": "still_failing"})
    response = await ANA.send(api, "POST", f"{FAILED}/2/re-evaluate")
    assert (response.status_code, response.json()) == (200, {"eventId": bad[1], "status": "already_resolved"})
    for key, status in [(0, 404), (10**30, 404), ("9" * 19 + "-" + "9" * 10, 404), ("abc", 400), ("-1", 400)]:
        assert (await ANA.send(api, "POST", f"{FAILED}/{key}/re-evaluate")).status_code == status


async def test_replay_outcomes_are_counted_as_metrics(api, indexer):
    await resolve(api, ANA, [2])
    await ANA.send(api, "POST", f"{FAILED}/2/re-evaluate")
    await indexer.reindex()
    expected = {"replayed": 0, "still_failing": 2, "already_resolved": 1}
    assert {each: await api.metric("replay_outcomes_total", "ourdao", outcome=each) for each in expected} == expected


async def test_a_replayed_event_takes_its_place_before_later_ones(api, chain, indexer, monkeypatch):
    notify = Dao.notify

    def faulty(dao, event, address, *rest):
        if address == ANA.address:
            raise RuntimeError("secret")
        notify(dao, event, address, *rest)

    event_id, _ = join(chain, ANA.address), join(chain, BO.address)
    chain.close()
    with monkeypatch.context() as patch:
        patch.setattr(Dao, "notify", faulty)
        await indexer.catch_up()
    assert (await api.json(FAILED))[0]["error"] == "handler_error"
    indexer.start()
    response = await ANA.send(api, "POST", f"{FAILED}/4/re-evaluate")
    assert (response.status_code, response.json()) == (200, {"eventId": event_id, "status": "replayed"})
    assert [row.address for row in await indexer.rows(Notification, DAO)] == [ANA.address, BO.address]
    assert (await api.json(FAILED))[0]["error"] == "not_quarantined"
    assert await audited(api, ANA, action="resolve_quarantined_event") == [1]


async def test_re_evaluate_is_a_conflict_when_no_worker_answers(api, monkeypatch):
    monkeypatch.setattr(failures, "REPLAY_WAIT", 0.1)
    response = await ANA.send(api, "POST", f"{FAILED}/1/re-evaluate")
    assert (response.status_code, response.json()["code"]) == (409, "CLIENT_ERROR")


async def test_clearing_a_halt_is_audited_under_the_signer_and_only_if_there_was_one(api, database):
    await halt(database, Reorg(1000, "It differs."))
    body = (await ANA.send(api, "POST", CLEAR, {"x-admin-address": BO.address})).json()
    expected = {"contract_id": DAO, "last_ledger": 1000, "last_ledger_hash": None, "detail": "It differs."}
    assert body == {"halt": expected | {"detected_at": body["halt"]["detected_at"]}, "cleared": 1}
    assert (await CY.send(api, "POST", CLEAR)).json() == {"halt": None, "cleared": 0}
    [row] = (await ANA.send(api, "GET", AUDIT)).json()
    assert (row["admin_address"], row["action"]) == (ANA.address, "clear_reorg")
    assert row["payload"] == body["halt"] | {"cleared": 1}
