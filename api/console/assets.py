"""The stylesheet and the scripts. An address names its file's content, so a browser keeps it for good."""

from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePath

from litestar import Response, get

from ledgerfold.api.backend import HttpRequest
from ledgerfold.api.caching import Cache
from ledgerfold.api.dialects import Dialect, Limit
from ledgerfold.api.errors import ApiError

_ROOT = "/console/static"
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

DIALECT = Dialect(f"{_ROOT}/.*", limit=Limit.NONE)


def walk(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, Traversable]]:
    """Every file in a package's folder, with its path from there."""
    for each in folder.iterdir():
        if each.is_dir():
            yield from walk(each, f"{prefix}{each.name}/")
        else:
            yield prefix + each.name, each


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """Each one's content and version, by name."""
    found = walk(files(__package__) / "static")
    bodies = {name: file.read_bytes() for name, file in found if PurePath(name).suffix in _MEDIA_TYPES}
    return {name: (body, sha256(body).hexdigest()[:12]) for name, body in bodies.items()}


def address_of(name: str) -> str:
    return f"{_ROOT}/{name}?v={_files()[name][1]}"


@get(_ROOT + "/{name:path}")
async def asset(request: HttpRequest) -> Response[bytes]:
    name = request.path_params["name"].lstrip("/")
    if name not in _files():
        raise ApiError(404, "There is no such file.")
    body, version = _files()[name]
    # While two releases serve side by side, one may be asked for the other's file.
    policy = Cache.FOREVER if request.query_params.get("v") == version else Cache.LIVE
    return Response(body, media_type=_MEDIA_TYPES[PurePath(name).suffix], headers={"cache-control": policy.value})


HANDLERS = [asset]
