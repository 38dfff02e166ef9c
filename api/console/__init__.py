"""The console: pages for a browser, from the same queries as the API. Each subject is one module with `HANDLERS`."""

from typing import Any

from ledgerfold.api.console import archive, assets, dao, events, home, manual, models, search, sign_in
from ledgerfold.api.console.risk import routes as risk

PAGES: list[Any] = [
    *home.HANDLERS,
    *risk.HANDLERS,
    *manual.HANDLERS,
    *events.HANDLERS,
    *search.HANDLERS,
    *models.HANDLERS,
    *dao.HANDLERS,
    *archive.HANDLERS,
    *sign_in.HANDLERS,
]
HANDLERS = [*PAGES, *assets.HANDLERS]
