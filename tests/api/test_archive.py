from base64 import b64decode
from datetime import timedelta
from hashlib import sha256
from uuid import UUID, uuid4

from ledgerfold.indexer.archive import reading
from tests.api.archived import ADMIN, ARCHIVE, KEYS, NOON, archive
from tests.api.test_plans import Metered

HOUR = timedelta(hours=1)


async def ids(api, **filters):
    return [item["id"] for item in await api.everything(ARCHIVE, **filters)]


def flawed_fields(response):
    assert (response.status_code, response.json()["code"]) == (400, "VALIDATION_FAILED")
    return [each["field"] for each in response.json()["details"]]


async def test_a_record_is_served_whole_and_without_its_body(auditor, database):
    columns = {"request_params": '{"limit": 5}', "status_code": 200, "latency_ms": 7, "content_type": "text/plain"}
    id = await archive(database, b"hello", expires_at=None, subject="CA", collection_run_id="run", **columns)
    record = await auditor.json(f"{ARCHIVE}/{id}")
    assert record == {
        "id": id,
        "sourceKey": "rpc",
        "endpoint": "getEvents",
        "method": "GET",
        "requestParams": {"limit": 5},
        "statusCode": 200,
        "latencyMs": 7,
        "errorKind": None,
        "errorMessage": None,
        "contentType": "text/plain",
        "collectionRunId": "run",
        "subject": "CA",
        "collectedAt": "2020-05-01T12:00:00Z",
        "expiresAt": None,
        "outcome": "ok",
        "bodyHash": sha256(b"hello").hexdigest(),
        "bodyBytes": 5,
        "bodyTruncated": False,
        "bodyRedacted": False,
    }
    assert (await auditor.json(f"{ARCHIVE}/"))["items"] == [record]


async def test_paging_loses_no_record_when_times_are_equal_or_a_microsecond_apart(auditor, database):
    times = [NOON + timedelta(microseconds=n // 4) for n in range(11)]
    written = [(time, await archive(database, collected_at=time)) for time in times]
    assert await ids(auditor, limit=3) == [id for _, id in sorted(written, reverse=True)]


async def test_filters_combine(auditor, database):
    first = await archive(database, subject="CA", collection_run_id="it's")
    second = await archive(database, subject="CA", outcome="timeout", collected_at=NOON + HOUR)
    third = await archive(database, source_key="horizon", collected_at=NOON + 2 * HOUR)
    for filters, expected in [
        ({"sourceKey": "rpc"}, [second, first]),
        ({"subject": "CA", "outcome": "ok"}, [first]),
        ({"collectionRunId": "it's"}, [first]),
        ({"from": "2020-05-01T15:00:00+02:00"}, [third, second]),
        ({"from": "2020-05-01", "to": "2020-05-01T13:00:00Z"}, [second, first]),
        ({"sourceKey": "lake"}, []),
    ]:
        assert await ids(auditor, limit=1, **filters) == expected, filters


async def test_a_400_names_every_bad_parameter(auditor):
    bad = "sourceKey=%00&subject=%ff&outcome=fine&from=yesterday&to=0001-01-01T00:00%2B01:00&cursor=abc&limit=201"
    assert flawed_fields(await auditor.get(f"{ARCHIVE}?{bad}")) == [each.split("=")[0] for each in bad.split("&")]
    assert flawed_fields(await auditor.get(f"{ARCHIVE}?from=2020-05-02&to=2020-05-01")) == ["from"]
    assert flawed_fields(await auditor.get(f"{ARCHIVE}/stats?sourceKey=a&sourceKey=b")) == ["sourceKey"]
    assert flawed_fields(await auditor.get(f"{ARCHIVE}/7")) == ["id"]


async def test_any_body_is_served_inside_json(auditor, database):
    page = "<script>alert('é')</script>\0"
    response = await auditor.get(f"{ARCHIVE}/{await archive(database, page.encode(), content_type='text/html')}/body")
    assert response.headers["content-type"].startswith("application/json")
    assert response.json() == {
        "body": page,
        "contentType": "text/html",
        "bodyHash": sha256(page.encode()).hexdigest(),
        "bodyBytes": len(page) + 1,
        "bodyTruncated": False,
        "bodyRedacted": False,
    }
    binary, empty, absent = [
        await auditor.json(f"{ARCHIVE}/{await archive(database, body)}/body") for body in (b"a\xff", b"", None)
    ]
    assert (binary["body"], b64decode(binary["bodyBase64"])) == ("a\ufffd", b"a\xff")
    assert (empty["body"], absent["body"], absent["bodyHash"]) == ("", None, None)
    assert (await auditor.get(f"{ARCHIVE}/{uuid4()}/body")).status_code == 404


async def test_stats_follow_what_is_recorded_and_pruned(auditor, database):
    await archive(database, expires_at=NOON, collected_at=NOON - 2 * HOUR, source_key="horizon")
    held = await archive(database, expires_at=None, collected_at=NOON - HOUR)
    for _ in range(4):
        await archive(database, expires_at=NOON, outcome="timeout")

    async def stats(**filters):
        found = await auditor.json(f"{ARCHIVE}/stats", **filters)
        oldest = found.pop("oldest")
        return *found.values(), oldest and oldest["id"] == held

    assert await stats() == (6, {"horizon": 1, "rpc": 5}, {"ok": 2, "timeout": 4}, 5, False)
    assert await stats(sourceKey="rpc") == (5, {"rpc": 5}, {"ok": 1, "timeout": 4}, 4, True)
    assert (await auditor.post(f"{ARCHIVE}/prune", headers=ADMIN)).json() == {"deleted": 5}
    assert await stats() == (1, {"rpc": 1}, {"ok": 1}, 0, True)
    await database.rows("truncate ledgerfold.responses")
    assert await stats() == (0, {}, {}, 0, None)


async def test_retention_counts_from_collection_and_each_change_is_audited(auditor, database):
    id = await archive(database, expires_at=NOON)

    async def change(body, id=id):
        return await auditor.patch(f"{ARCHIVE}/{id}/retention", content=body, headers=ADMIN)

    for bad in ("0", "3651", "1.5", '"7"', "true", '7, "hold": true', ""):
        assert flawed_fields(await change(f'{{"retentionDays": {bad}}}')) == ["retentionDays"]
    for bad in (b"", b"{}", b"null", b"\xff"):
        assert flawed_fields(await change(bad)) == ["retentionDays"]
    assert (await change('{"retentionDays": 1}', uuid4())).status_code == 404
    assert (await change('{"retentionDays": null}')).json()["expiresAt"] is None
    assert (await auditor.post(f"{ARCHIVE}/prune", headers=ADMIN)).json() == {"deleted": 0}
    assert (await change('{"retentionDays": 10}')).json()["expiresAt"] == "2020-05-11T12:00:00Z"
    by = KEYS[1].name, "127.0.0.1", "set_archive_retention"
    trail = "select admin_address, ip_address, action, payload from ledgerfold.audit_log order by id"
    assert await database.rows(trail) == [
        (*by, {"id": id, "retention_days": None, "was_expiring_at": "2020-05-01T12:00:00Z", "expires_at": None}),
        (*by, {"id": id, "retention_days": 10, "was_expiring_at": None, "expires_at": "2020-05-11T12:00:00Z"}),
    ]


async def test_a_page_of_a_large_archive_reads_only_what_it_serves(database):
    await database.rows(
        """insert into ledgerfold.responses (id, source_key, subject, collection_run_id, outcome, collected_at,
               endpoint, body_bytes, body_truncated, body_redacted)
           select gen_random_uuid(), kind, kind, kind, kind, %s + n * interval '1 second', '', 0, false, false
           from generate_series(1, 20000) n, lateral (select case when n < 9 then 'timeout' else 'ok' end) _ (kind)""",
        [NOON],
    )
    await database.rows("analyze ledgerfold.responses")
    names = ("source_key", "subject", "outcome", "collection_run_id")
    filters = [{name: kind} for name in names for kind in ("timeout", "ok")] + [{"since": NOON, "until": NOON + HOUR}]
    for each in filters:
        for before in (None, reading.Place(NOON + 2 * HOUR, UUID(int=0))):
            assert len(await reading.page(Metered(database), reading.Filter(**each), before, 3)) == 3
