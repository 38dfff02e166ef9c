import re
import uuid

from ledgerfold.indexer.feed import Feed
from tests.api.serving import TOKEN, serving

FRONTEND = "http://localhost:3000"


async def test_every_response_has_the_policys_headers(api):
    seen = set()
    for path in ("/health", "/ready", "/metrics", "/docs", "/nowhere", "/api/v1/events?limit=0"):
        headers = (await api.get(path, headers={"origin": FRONTEND})).headers
        seen.add(uuid.UUID(headers["x-correlation-id"]))
        assert (headers["cache-control"], headers["x-content-type-options"]) == ("no-store", "nosniff")
        assert (headers["access-control-allow-origin"], headers.get_list("vary")[-1]) == (FRONTEND, "Origin")
        assert "x-correlation-id" in headers["access-control-expose-headers"]
        assert "script-src 'self';" in headers["content-security-policy"]
        assert headers["content-type"].count("charset=utf-8") == 1
    assert len(seen) == 6


async def test_an_unknown_path_or_method_is_one_error(api):
    requests = [
        ("GET", "/api"),
        ("GET", "/%00"),
        ("POST", "/health"),
        ("OPTIONS", "/health"),
        ("BREW", "/api/v1/events"),
    ]
    for method, path in [*requests, ("GET", "/api/v1/models")]:
        response = await api.request(method, path)
        error = {"error": "There is no such route.", "code": "ROUTE_NOT_FOUND"}
        assert response.status_code == 404, (method, path)
        assert response.json() == error | {"correlationId": response.headers["x-correlation-id"]}


async def test_a_fault_of_ours_shows_none_of_its_text(api, monkeypatch):
    monkeypatch.setattr(Feed, "page", None)
    assert await api.refusal("/api/v1/events") == (500, "INTERNAL_ERROR", "Something went wrong on our side.")


async def test_head_is_get_without_the_body(api):
    for path in ("/health", "/api/v1/events", "/docs", "/nowhere"):
        head, get = await api.head(path), await api.get(path)
        assert (head.status_code, head.content) == (get.status_code, b"")
        assert head.headers["content-length"] == get.headers["content-length"]


async def test_head_may_say_that_it_has_no_body(api):
    for path in ("/health", "/api/v1/events/stream"):
        assert (await api.head(path, headers={"content-length": "0"})).status_code == 200


async def test_only_listed_origins_may_read(api, database_url):
    asking = {"access-control-request-method": "GET", "access-control-request-headers": "last-event-id"}
    allowed = await api.options("/api/v1/events", headers=asking | {"origin": FRONTEND})
    assert (allowed.status_code, allowed.headers["access-control-allow-headers"]) == (204, "last-event-id")
    stranger = {"origin": "http://localhost:3001"}
    assert "access-control-allow-origin" not in (await api.get("/health", headers=stranger)).headers
    async with serving(database_url, cors_origins=("*",)) as open_api:
        response = await open_api.get("/health", headers=stranger)
        assert response.headers["access-control-allow-origin"] == stranger["origin"]


async def test_the_docs_page_needs_only_this_origin_and_no_inline_script(api):
    page = (await api.get("/docs")).text
    assets = re.findall(r'(?:src|href)="(?!data:)([^"]+)"', page)
    assert [each.startswith("/docs/") and (await api.get(each)).status_code for each in assets] == [200] * 3
    assert re.findall(r"<script[^>]*>([^<]*)", page) == ["", ""]
    assert (await api.get("/docs/static/..%2Fapp.py")).status_code == 404


async def test_the_document_types_each_table_and_names_only_real_routes(api, indexer):
    document = await api.json("/docs/json")
    movement = document["components"]["schemas"]["token.movements"]["properties"]
    assert (movement["amount"]["type"], movement["ledger"]["type"]) == ("string", "integer")
    assert "/api/v1/models/token/approvals/{owner}/{spender}" in document["paths"]
    await indexer.watch({TOKEN: ["token"]})
    for path, methods in document["paths"].items():
        for method in methods.keys() if "stream" not in path else ["head"]:
            assert "ROUTE_NOT_FOUND" not in (await api.request(method, path)).text, path
