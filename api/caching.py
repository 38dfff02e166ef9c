"""What a cache may do with a response, and its ETag. A route only names its policy."""

from enum import StrEnum
from hashlib import sha256

from ledgerfold.api.asgi import Message, Whole, header


class Cache(StrEnum):
    LIVE = "public, max-age=5, must-revalidate"
    HISTORICAL = "public, max-age=3600, must-revalidate"
    FOREVER = "public, max-age=31536000, immutable"
    PRIVATE = "private, no-cache"
    NO_STORE = "no-store"


def shared_for(seconds: int) -> str:
    """A shared cache may keep it for so long. A browser asks every time."""
    return f"public, max-age=0, s-maxage={seconds}"


_NO_STORE, _PRIVATE = Cache.NO_STORE.encode(), Cache.PRIVATE.encode()


def apply_policy(scope: Message, status: int, headers: dict[bytes, bytes], body: bytes) -> None:
    if status != 200 or scope["method"] != "GET" or headers.get(b"cache-control", _NO_STORE) == _NO_STORE:
        headers[b"cache-control"] = _NO_STORE
        return
    if b"authorization" in scope["fields"]:
        headers[b"cache-control"] = _PRIVATE
    headers[b"etag"] = b'"%b"' % sha256(body).hexdigest()[:32].encode()


def unless_held(response: Whole, held: bytes) -> Whole:
    """A proxy that compresses may have weakened the tag, and If-None-Match compares weakly."""
    etag = header(response.headers, b"etag")
    if etag and any(each.strip().removeprefix(b"W/") in (etag, b"*") for each in held.split(b",")):
        return Whole(304, [each for each in response.headers if not each[0].startswith(b"content-")], b"")
    return response
