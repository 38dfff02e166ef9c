"""What a cache may do with a response, and its ETag. A route only names its policy."""

from enum import StrEnum
from hashlib import sha256

from ledgerfold.api.asgi import Message, Whole, header


class Cache(StrEnum):
    LIVE = "public, max-age=5, must-revalidate"
    HISTORICAL = "public, max-age=3600, must-revalidate"
    PRIVATE = "private, no-cache"
    NO_STORE = "no-store"


_NO_STORE, _PRIVATE = Cache.NO_STORE.encode(), Cache.PRIVATE.encode()


def apply_policy(scope: Message, response: Whole) -> None:
    headers = response.headers
    if response.status != 200 or scope["method"] != "GET" or headers.get(b"cache-control", _NO_STORE) == _NO_STORE:
        headers[b"cache-control"] = _NO_STORE
        return
    if header(scope["headers"], b"authorization") is not None:
        headers[b"cache-control"] = _PRIVATE
    headers[b"etag"] = etag = b'"%b"' % sha256(response.body).hexdigest()[:32].encode()
    # A proxy that compresses may have weakened the tag, and If-None-Match compares weakly.
    held = header(scope["headers"], b"if-none-match")
    if held and any(each.strip().removeprefix(b"W/") in (etag, b"*") for each in held.split(b",")):
        response.status, response.body = 304, b""
        headers.pop(b"content-length", None)
        headers.pop(b"content-type", None)
