"""Swagger UI, from this origin alone."""

from functools import cache
from importlib.resources import files

from litestar import Response, get

from ledgerfold.api.backend import HttpRequest, backend_of, json_response
from ledgerfold.api.caching import Cache
from ledgerfold.api.errors import ApiError
from ledgerfold.api.routes.models import private_paths

_ASSETS = {
    "start.js": ("start.js", "text/javascript"),
    "swagger-ui-bundle.js": ("swagger-ui/swagger-ui-bundle.js", "text/javascript"),
    "swagger-ui.css": ("swagger-ui/swagger-ui.css", "text/css"),
}


@cache
def _static(path: str) -> bytes:
    return files("ledgerfold.api").joinpath(f"static/{path}").read_bytes()


@get("/docs")
async def page() -> Response[bytes]:
    return Response(_static("docs.html"), media_type="text/html")


@get("/docs/json")
async def document(request: HttpRequest) -> Response[bytes]:
    whole, private = request.app.state["openapi"], private_paths(backend_of(request))
    return json_response(
        whole | {"paths": {path: each for path, each in whole["paths"].items() if path not in private}}
    )


@get("/docs/static/{name:str}")
async def asset(request: HttpRequest) -> Response[bytes]:
    if not (found := _ASSETS.get(request.path_params["name"])):
        raise ApiError(404, "There is no such file.")
    path, media_type = found
    return Response(_static(path), media_type=media_type, headers={"cache-control": Cache.HISTORICAL.value})


HANDLERS = [page, document, asset]
