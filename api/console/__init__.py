"""The console: pages for a browser, from the same queries as the API. Each subject is one module with `HANDLERS`."""

from typing import Any

from ledgerfold.api.console import assets, home

PAGES: list[Any] = [
    *home.HANDLERS,
]
HANDLERS = [*PAGES, *assets.HANDLERS]
