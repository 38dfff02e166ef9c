import gzip

import brotli
import pytest
from litestar import Response, get

from ledgerfold.api.backend import HttpRequest, json_response
from ledgerfold.api.caching import Cache
from ledgerfold.api.errors import ApiError
from ledgerfold.api.routes import events
from tests.api.serving import serving


@get("/echo")
async def echo(request: HttpRequest) -> Response[bytes]:
    asked = request.query_params
    if "refuse" in asked:
        raise ApiError(404, "No.")
    text = "x" * (int(asked.get("bytes", 10)) - 2)
    return json_response(text, int(asked.get("status", 200)), cache=Cache[asked.get("cache", "LIVE")])


@pytest.fixture
async def api(database, database_url, monkeypatch):
    monkeypatch.setattr(events, "HANDLERS", [*events.HANDLERS, echo])
    async with serving(database_url) as client:
        yield client


async def test_authorization_makes_a_public_answer_private_and_only_a_storable_one_has_an_etag(api):
    for cache in Cache:
        open_, signed = [await api.get(f"/echo?cache={cache.name}", headers=h) for h in ({}, {"authorization": "x"})]
        assert (open_.headers["cache-control"], "etag" in open_.headers) == (cache, cache != Cache.NO_STORE)
        assert signed.headers["cache-control"] == (cache if cache == Cache.NO_STORE else Cache.PRIVATE)


async def test_an_error_never_inherits_its_routes_policy(api):
    for query, status in (("refuse=1", 404), ("status=422", 422)):
        response = await api.get(f"/echo?{query}", headers={"if-none-match": "*"})
        assert (response.status_code, response.headers["cache-control"]) == (status, "no-store")
        assert "etag" not in response.headers


async def test_a_matching_etag_gives_304_whatever_the_coding(api):
    etag = (await api.get("/echo?bytes=2000", headers={"accept-encoding": "identity"})).headers["etag"]
    for method, held in (("GET", etag), ("GET", f'"other", W/{etag}'), ("HEAD", "*")):
        response = await api.request(method, "/echo?bytes=2000", headers={"if-none-match": held})
        assert (response.status_code, response.content, response.headers["etag"]) == (304, b"", etag)
        assert (response.headers["cache-control"], response.headers["vary"]) == (Cache.LIVE, "Accept-Encoding, Origin")
    assert (await api.get("/echo?bytes=2001", headers={"if-none-match": etag})).status_code == 200


async def test_a_body_is_compressed_from_1024_bytes_as_the_client_prefers(api):
    unpack = {"br": brotli.decompress, "gzip": gzip.decompress, None: bytes}
    for size, accepted, coding in [
        (1023, "gzip, br", None), (1024, "gzip, br", "br"), (200_000, "GZIP", "gzip"), (1024, "*", "br"),
        (1024, "br;q=0.5, gzip", "gzip"), (1024, "br; q=0, *", "gzip"), (1024, "gzip;q=0", None), (1024, "", None),
    ]:  # fmt: skip
        async with api.stream("GET", f"/echo?bytes={size}", headers={"accept-encoding": accepted}) as response:
            sent, headers = b"".join([each async for each in response.aiter_raw()]), response.headers
        assert (headers.get("content-encoding"), int(headers["content-length"])) == (coding, len(sent)), accepted
        assert (len(unpack[coding](sent)), "Accept-Encoding" in headers["vary"]) == (size, size >= 1024)
