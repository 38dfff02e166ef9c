import asyncio
import gc
import json
from uuid import uuid4

from ledgerfold.api import rates
from ledgerfold.api.clients import client_of
from ledgerfold.api.routes import archive
from tests.api.archived import ADMIN, KEYS
from tests.api.serving import serving
from tests.indexing import until

STATUS = "/api/v1/status"


async def exchange(api, request):
    """Everything that the server sends before it hangs up."""
    reader, writer = await asyncio.open_connection(api.base_url.host, api.base_url.port)
    writer.write(request)
    try:
        return await reader.read()
    finally:
        writer.close()


def outcome(response):
    assert response.json()["correlationId"] == response.headers["x-correlation-id"]
    return response.status_code, response.json()["code"]


async def test_past_the_limit_is_a_429_with_the_whole_envelope_and_headers_that_a_browser_can_read(
    database, database_url
):
    async with serving(database_url, rate_limit=3) as api:
        paths = (STATUS, "/frontend/api/stream?channels=no", "/nowhere", "/api/v1/events/stream")
        *allowed, refused = [await api.get(path, headers={"origin": "http://localhost:3000"}) for path in paths]
        left = [(each.status_code, each.headers["x-ratelimit-remaining"]) for each in allowed]
        assert left == [(200, "2"), (400, "1"), (404, "0")]
        assert (outcome(refused), refused.json()["statusCode"]) == ((429, "RATE_LIMITED"), 429)
        headers = refused.headers
        assert (headers["x-ratelimit-limit"], headers["x-ratelimit-remaining"]) == ("3", "0")
        assert 0 < int(headers["retry-after"]) == int(headers["x-ratelimit-reset"]) <= 60
        assert {"retry-after", "x-ratelimit-reset"} < set(headers["access-control-expose-headers"].lower().split(", "))


async def test_the_allowance_returns_when_its_window_closes(database, database_url):
    async with serving(database_url, rate_limit=1, rate_limit_window=0.2) as api:

        async def gives(status):
            return (await api.get(STATUS)).status_code == status

        await until(lambda: gives(429))
        await until(lambda: gives(200))


async def test_events_and_challenges_have_their_own_allowances_however_the_path_is_spelt(database, database_url):
    async with serving(database_url, rate_limit=1, rate_limit_events=3) as api:
        for path in ("/api/events", "/api/auth/challenge"):
            spellings = (path, f"/frontend{path}/", path.replace("/api/", "/api//"), f"{path}?a=1")
            assert [(await api.get(each)).status_code == 429 for each in spellings] == [False, False, False, True]
        assert (await api.get(STATUS)).status_code == 200


async def test_probes_are_exempt_by_path_and_so_are_preflights_and_the_assets_of_the_docs(database, database_url):
    async with serving(database_url, rate_limit=1) as api:
        for path in ("/health", "/ready", "/version", "/health/dependencies", "/metrics"):
            for url in (f"{path}?t=1", f"/frontend{path}", "/docs/static/start.js"):
                response = await api.get(url)
                assert (response.status_code, response.headers.get("x-ratelimit-limit")) == (200, None), url
        await api.options(STATUS, headers={"access-control-request-method": "GET"})
        assert [(await api.get(STATUS)).status_code for _ in range(2)] == [200, 429]


async def test_a_client_cannot_choose_its_address_through_a_trusted_proxy_or_without_one(database, database_url):
    async def statuses(trusted_proxies, *forwarded):
        async with serving(database_url, rate_limit=1, trusted_proxies=trusted_proxies) as api:
            return [(await api.get(STATUS, headers={"x-forwarded-for": each})).status_code for each in forwarded]

    assert await statuses(0, "192.0.2.1", "192.0.2.2") == [200, 429]
    assert await statuses(1, "192.0.2.1, 192.0.2.9", "192.0.2.2, 192.0.2.9", "192.0.2.8") == [200, 429, 200]
    assert await statuses(2, "a, 192.0.2.1, 192.0.2.9", "b, 192.0.2.1, 192.0.2.8", "192.0.2.2") == [200, 429, 200]
    assert await statuses(1, "2001:db8::1", "2001:db8::2", "2001:db8:0:1::1") == [200, 429, 200]


def test_a_forwarded_address_is_made_canonical_and_anything_else_is_the_peer():
    def ip(forwarded):
        return client_of({"client": ("127.0.0.1", 1), "headers": [(b"x-forwarded-for", forwarded)]}, 1).ip

    given = [b"192.0.2.1:443", b"::ffff:192.0.2.1", b"[2001:DB8::1]:443", b"unknown", b"\xff", b""]
    assert list(map(ip, given)) == ["192.0.2.1", "192.0.2.1", "2001:db8::1", *["127.0.0.1"] * 3]


def test_only_so_many_clients_are_remembered(monkeypatch):
    monkeypatch.setattr(rates, "MOST_CLIENTS", 2)
    allowance = rates.Allowance(5, 60)
    assert [allowance.spend(client)[0] for client in "abacba"] == [4, 4, 3, 4, 3, 4]


async def test_a_request_that_is_too_large_is_refused_by_its_part(api):
    async def chunks():
        yield bytes(16_000)
        yield bytes(385)

    assert outcome(await api.post("/nowhere", content=bytes(16_384))) == (404, "ROUTE_NOT_FOUND")
    for body in (bytes(16_385), chunks()):
        assert outcome(await api.post("/nowhere", content=body)) == (413, "PAYLOAD_TOO_LARGE")
    assert outcome(await api.get("/docs/static/" + "a" * 100)) == (404, "NOT_FOUND")
    assert outcome(await api.get("/docs/static/" + "a" * 101)) == (414, "CLIENT_ERROR")
    assert outcome(await api.get("/health", headers={"cookie": "a" * 16_384})) == (431, "CLIENT_ERROR")


async def test_a_route_is_given_any_body_within_the_limit(database, database_url):
    async with serving(database_url, keys=KEYS, body_limit=2**24) as api:
        body = b'{"retentionDays": 1}'.ljust(2**24)
        response = await api.patch(f"{archive.ROOT}/{uuid4()}/retention", content=body, headers=ADMIN)
        assert outcome(response) == (404, "NOT_FOUND")


async def test_a_body_that_stops_arriving_gets_408_and_a_stream_has_no_such_limit(database, database_url, request):
    gc.disable()  # hanging up must not wait for a collection
    request.addfinalizer(gc.enable)
    async with serving(database_url, request_timeout=0.05, stream_idle_timeout=0.6) as api, api.listen() as listener:
        answer = await exchange(api, b"POST /nowhere HTTP/1.1\r\nhost: localhost\r\ncontent-length: 5\r\n\r\n{")
        head, _, body = answer.partition(b"\r\n\r\n")
        assert (head.split()[1], json.loads(body)["code"]) == (b"408", "REQUEST_TIMEOUT")
        assert await listener.frame() == {"": "heartbeat"}


async def test_an_idle_connection_and_one_with_unfinished_headers_are_closed_and_a_stream_is_not(
    database, database_url
):
    async with serving(database_url, keep_alive_timeout=0.1, stream_idle_timeout=1) as api, api.listen() as listener:
        assert (await exchange(api, b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n")).startswith(b"HTTP/1.1 200")
        assert await exchange(api, b"GET /health HTTP/1.1\r\nhost: loc") == b""
        assert await listener.frame() == {"": "heartbeat"}


async def test_very_many_headers_get_a_bare_431(api):
    response = await api.get("/health", headers={f"x-{number}": "1" for number in range(101)})
    assert (response.status_code, response.content) == (431, b"")
