import re
import time
from datetime import UTC, datetime, timedelta
from io import BytesIO
from itertools import product
from urllib.parse import unquote

import msgspec
import pytest
from psycopg.sql import SQL

from ledgerfold.api import rates
from ledgerfold.api.clients import client_of
from ledgerfold.api.keys import Key
from ledgerfold.api.settings import RegistrySettings
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.markets import observations, roster
from ledgerfold.readmodel.builds import live_build
from ledgerfold.readmodel.rebuild import reindex
from ledgerfold.readmodel.risk import queries, tables
from ledgerfold.readmodel.risk.handlers import risk
from ledgerfold.readmodel.risk.health import health_of
from ledgerfold.readmodel.risk.scoring import WEIGHTS
from ledgerfold.readmodel.worker import fold_observations
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.scoring import score_lines
from ledgerfold.scripts.settings import Settings
from ledgerfold.scripts.watches import watch_list
from tests.api.serving import TOKEN, serving
from tests.api.test_changes import Changes, changes
from tests.api.test_plans import Metered
from tests.risk.logged import TARGETS, failed, observed, scored, state_of

LIST, BLEND, HEALTH, CRON = "/api/v1/protocols", "/api/v1/protocol/blend", "/api/v1/health", "/api/cron/run-indexer"
CORS = {"origin": "*", "methods": "GET, OPTIONS", "headers": "content-type"}


def ago(**time):
    return datetime.now(UTC) - timedelta(**time)


def cors_of(response):
    prefix = "access-control-allow-"
    return {name.removeprefix(prefix): value for name, value in response.headers.items() if name.startswith(prefix)}


def outcome(response):
    return response.status_code, response.json(), response.headers["cache-control"]


def registry(database_url, **settings):
    return serving(database_url, [risk], registry=RegistrySettings(**{"rate_limited": False} | settings))


@pytest.fixture
async def api(database, database_url):
    async with registry(database_url) as client:
        yield client


@pytest.fixture
async def log(database):
    async def log(*seen):
        async with database.transaction() as connection:
            await observations.append(connection, *seen)
        await fold_observations(database, risk)

    async with database.transaction() as connection:
        await roster.record(connection, list(TARGETS.values()))
    return log


async def test_the_list_ranks_by_score_and_leaves_the_unscored_last(api, log):
    before = await api.json(LIST)
    assert [(each["id"], each["safetyScore"], each["lastRunAt"]) for each in before["protocols"]] == [
        (market, None, None) for market in sorted(TARGETS)
    ]
    await log(observed("yieldblox"), observed("kinetic"), failed("kinetic"), observed("blend", emptied=True))
    for version in (1, 2):
        body = await api.json(LIST, methodology=version)
        ranked = sorted((-scored(market, 0, version).safety_score, market) for market in ("kinetic", "yieldblox"))
        assert [(each["id"], each["safetyScore"], each["scorable"]) for each in body["protocols"]] == [
            *((market, -score, True) for score, market in ranked),
            ("blend", None, False),
            ("etherfuse", None, None),
        ]
        assert body["methodologyVersion"] == body["protocols"][0]["methodologyVersion"] == version
    by_id = {each["id"]: each for each in body["protocols"]}
    assert (by_id["kinetic"]["lastRunStatus"], by_id["kinetic"]["operationalState"]["level"]) == ("failed", "active")
    assert by_id["yieldblox"]["deployedOn"] == {"host": "Blend", "label": "Blend V2 pool"}


async def test_the_detail_gives_the_new_score_beside_the_one_that_was_published(api, log):
    at = datetime(2026, 8, 20, 11, 5, 5, 600_900, UTC)
    await log(*(observed("blend", n, at=at, published_under=1) for n in range(60)), failed("blend", at=at))
    body, then, now = await api.json(BLEND), scored("blend", 59, 1), scored("blend", 59)
    assert (body["safetyScore"], body["factors"]) == (now.safety_score, msgspec.to_builtins(now.factors))
    assert (body["adapter"], body["contractId"]) == ("BlendAdapter", TARGETS["blend"].contract_id)
    assert len(body["history"]) == 50
    assert body["history"][:2] == [
        {"status": "failed", "observation": 61, "error": "The node hung up.", "runAt": "2026-08-20T11:05:05.600Z"},
        {
            "status": "ok",
            "observation": 60,
            "safetyScore": now.safety_score,
            "methodologyVersion": 2,
            "factors": dict(zip(WEIGHTS, now.values, strict=True)),
            "published": {"safetyScore": then.safety_score, "methodologyVersion": 1},
            "computedAt": "2026-08-20T11:05:05.600Z",
            "runAt": "2026-08-20T11:05:05.600Z",
        },
    ]


async def test_the_server_chooses_the_methodology_unless_the_request_does(database_url, log):
    await log(observed("blend"))
    async with registry(database_url, methodology=1) as api:
        assert [(await api.json(BLEND, **each))["methodologyVersion"] for each in ({}, {"methodology": 2})] == [1, 2]
        refused = await api.get(BLEND, params={"methodology": 3})
        assert outcome(refused) == (400, {"error": "methodology must be 1 or 2."}, "no-store")


async def test_history_pages_both_ways_and_a_rebuild_changes_none_of_it(api, log, database):
    await log(*(observed(market, n) for n in range(7) for market in ("blend", "kinetic")))
    newest_first = await api.everything(f"{BLEND}/history", limit=3)
    assert [each["observation"] for each in newest_first] == [13, 11, 9, 7, 5, 3, 1]
    await reindex(Log(database), risk)
    assert await api.everything(f"{BLEND}/history", limit=2, order="asc") == newest_first[::-1]


async def test_a_score_leads_to_the_state_that_it_came_from(api, log):
    await log(observed("kinetic"), observed("blend", 5), failed("blend"), observed("blend", emptied=True))
    seen = await api.json(f"{BLEND}/observations/2")
    assert seen["raw"] == msgspec.to_builtins(state_of("blend", 5))
    assert seen["safetyScore"] == seen["published"]["safetyScore"] == scored("blend", 5).safety_score
    assert (seen["factors"], seen["lastLedger"]) == (seen["published"]["factors"], 101)
    [again] = score_lines(BytesIO(msgspec.json.encode(seen)), 2)
    assert msgspec.json.decode(again).items() <= seen.items()
    assert (await api.json(f"{BLEND}/observations/3"))["errorKind"] == "transport"
    emptied = await api.json(f"{BLEND}/observations/4", methodology=1)
    assert (emptied["status"], emptied["safetyScore"], emptied["scorable"]) == ("ok", None, False)
    for number, status in {"1": 404, "9" * 40: 404, "-1": 400}.items():
        assert (await api.get(f"{BLEND}/observations/{number}")).status_code == status


async def test_every_answer_has_the_registrys_cors_and_errors(api, log, monkeypatch):
    for spelt in ("Blend", "templar", "%00", "a'%25s", "a%2Fb", "blend%2f"):
        for rest in ("", "/history", "/observations/1"):
            response = await api.get(f"/api/v1/protocol/{spelt}{rest}")
            assert outcome(response) == (404, {"error": "Protocol not found", "id": unquote(spelt)}, "no-store")
            assert cors_of(response) == CORS
    for path in (LIST, BLEND, HEALTH, "/api/v1/coverage"):
        asking, wrong = await api.options(path), await api.post(path, headers={"origin": "http://localhost:3000"})
        assert (asking.status_code, asking.headers["access-control-max-age"], cors_of(asking)) == (204, "86400", CORS)
        assert asking.headers["cache-control"] == "public, max-age=0, s-maxage=86400"
        assert (wrong.status_code, wrong.headers["allow"], cors_of(wrong)) == (405, "GET, HEAD, OPTIONS", CORS)
    assert outcome(await api.get(f"{BLEND}/nope")) == (404, {"error": "There is no such route."}, "no-store")
    assert (await api.get("/api/protocols")).status_code == 404
    monkeypatch.setattr(queries, "markets", None)
    assert outcome(await api.get(HEALTH)) == (500, {"error": "Internal server error"}, "no-store")


async def test_a_shared_cache_keeps_a_score_only_until_the_next_run_can_come(api, log):
    async def lifetime(path):
        return int(
            re.fullmatch(r"public, max-age=0, s-maxage=(\d+)", (await api.get(path)).headers["cache-control"])[1]
        )

    await log(observed("blend"), observed("kinetic", at=ago(seconds=215)), observed("yieldblox", at=ago(hours=1)))
    assert 10 < await lifetime("/api/v1/protocol/kinetic") < 40
    paths = (BLEND, "/api/v1/protocol/yieldblox", LIST, "/api/v1/coverage")
    assert [await lifetime(path) for path in paths] == [45, 10, 10, 3600]


async def test_coverage_leaves_out_a_market_once_it_is_observed(api, database):
    listed = (await api.json("/api/v1/coverage"))["coverage"]
    assert (len(listed), listed[0]["id"], listed[1]["asOf"]) == (8, "templar", "2026-08-20")
    async with database.transaction() as connection:
        await roster.record(connection, [msgspec.structs.replace(TARGETS["blend"], id="templar")])
    assert (await api.json("/api/v1/coverage"))["coverage"] == listed[1:]


async def test_health_follows_the_last_success(api, log):
    assert ((down := await api.get(HEALTH)).status_code, down.json()["status"]) == (503, "down")
    await log(*(observed(market, at=ago(minutes=7)) for market in TARGETS), failed("blend"))
    status, body, cache = outcome(await api.get(HEALTH))
    assert (status, body["status"], body["thresholdMinutes"], cache) == (200, "healthy", 30, "no-store")
    assert (body["protocols"][0]["staleMinutes"], body["protocols"][0]["lastRunStatus"]) == (7, "failed")


def test_health_is_down_only_when_nothing_is_near_current():
    cases = {
        "down": [[], [None], [61, None], [61, 90]],
        "healthy": [[0, 30]],
        "degraded": [[30, 31], [0, None], [60, 900], [31, None]],
    }
    assert {status: {health_of(each, 30, 2) for each in cases[status]} for status in cases} == {s: {s} for s in cases}


async def test_the_registrys_routes_share_one_bucket_apart_from_the_rest(database, database_url):
    async with registry(database_url, rate_limited=True, rate_per_minute=1, rate_burst=2) as api:
        await api.options(LIST)
        *allowed, refused = [await api.get(path) for path in (LIST, "/api/v1//coverage/", BLEND)]
        assert [(each.status_code, "x-ratelimit-limit" in each.headers) for each in allowed] == [(200, False)] * 2
        headers, wait = refused.headers, refused.json()["retryAfter"]
        assert (refused.status_code, list(refused.json()), cors_of(refused)) == (429, ["error", "retryAfter"], CORS)
        assert (int(headers["retry-after"]), headers["x-ratelimit-limit"]) == (wait, "1")
        assert int(headers["x-ratelimit-reset"]) > time.time()
        assert [(await api.get("/api/v1/status")).status_code, (await api.post(CRON)).status_code] == [200, 500]


def test_a_bucket_refills_evenly_and_owes_one_token_at_most(monkeypatch):
    buckets, waits = rates.Buckets(per_minute=60, burst=2), []
    for now in (0, 0, 0, 0, 0, 2, 2, 1000, 1000, 1000):
        monkeypatch.setattr(rates.time, "monotonic", lambda now=now: now)
        waits.append(buckets.spend("client"))
    assert waits == [0, 0, 2, 2, 2, 0, 2, 0, 0, 2]


def test_x_real_ip_counts_only_behind_a_trusted_proxy():
    scope = {"client": ("127.0.0.1", 1), "headers": [(b"x-real-ip", b"192.0.2.7")]}
    assert [client_of(scope, hops).ip for hops in (0, 1)] == ["127.0.0.1", "192.0.2.7"]


async def test_the_trigger_needs_its_secret_and_a_worker(api, database_url):
    assert outcome(await api.post(CRON)) == (500, {"error": "Cron trigger not configured"}, "no-store")
    async with registry(database_url, cron_key=Key.of("secret")) as guarded:
        for headers in ({}, {"authorization": "Bearer secre"}, {"origin": "http://localhost:3000"}):
            response = await guarded.post(CRON, headers=headers)
            assert (*outcome(response), cors_of(response)) == (401, {"error": "Unauthorized"}, "no-store", {})
        response = await guarded.post(CRON, headers={"authorization": "Bearer secret"})
        assert outcome(response) == (500, {"error": "Indexer run failed"}, "no-store")


async def test_only_those_who_ask_are_told_of_a_new_score(api, log, database_url):
    async with (
        serving(database_url, stream_idle_timeout=1) as beating,
        changes(api, channels="risk") as asking,
        changes(beating) as dao_client,
    ):
        await log(observed("blend"))
        assert await asking.notices(1) == [("risk_changed", "observation")]
        assert (await api.json(BLEND))["observation"] == 1
        await beating.get(LIST)
        assert [(await dao_client.data())["type"] for _ in range(2)] == ["heartbeat"] * 2


async def test_a_client_that_reconnects_is_told_to_read_the_scores_again(api):
    async with api.stream("GET", "/api/stream?channels=risk", headers={"last-event-id": "0"}) as response:
        assert await Changes(response).data() == {"type": "resync", "payload": {"missed": True, "lastKnownLedger": 0}}


async def test_no_query_reads_more_than_it_serves(log, database):
    await log(observed("blend"), observed("kinetic"))
    build = await live_build(database, "risk")
    for row_type in (tables.Run, tables.Score):
        varied = ", ".join("observation + 2 * n" if c == "observation" else c for c in row_type.__struct_fields__)
        grow = """alter table {0} set (autovacuum_enabled = off); analyze {0};
                  insert into {0} select deployment, {1} from {0}, generate_series(1, 10000) n"""
        await database.rows(SQL(grow).format(build.name_of(row_type.__table__), SQL(varied)))
    metered = queries.Registry(Metered(database), build, 2)
    for _ in ("as loaded", "analyzed"):
        for market in ("blend", "kinetic", "etherfuse"):
            assert len(await queries.markets(metered, market)) == 1
        for after, descending in product([None, 10_000], [True, False]):
            assert len(await queries.history(metered, "blend", 3, after, descending)) == 3
        await database.rows("analyze")


def test_a_contract_cannot_be_watched_with_risk():
    with pytest.raises(LedgerfoldError, match=r"Expected one of: token, dao\."):
        watch_list([f"{TOKEN}=risk"], Settings())
