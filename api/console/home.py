"""The home page."""

from litestar import Response, get

from ledgerfold.api.backend import HttpRequest
from ledgerfold.api.console.pages import render


@get("/")
async def home(request: HttpRequest) -> Response[str]:
    return render(request, "base.html")


HANDLERS = [home]
