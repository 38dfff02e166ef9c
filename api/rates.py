"""Rate limits: for each client and process, in a fixed window that opens at the client's first request."""

import math
import time
from collections import OrderedDict

from litestar.utils import normalize_path
from msgspec import Struct

from ledgerfold.api.asgi import App, Message, Receive, Send
from ledgerfold.api.errors import ApiError
from ledgerfold.api.keys import bearer_token, find_key
from ledgerfold.api.settings import ApiSettings

MOST_CLIENTS = 50_000  # for each allowance. Beyond it, the window that would close first is forgotten

_PROBES = ("/health", "/ready", "/version", "/health/dependencies", "/metrics")
_ROUNDING = 1e-6  # so that the error of a float never adds a second
_ASSETS = "/docs/static/"


class _Window(Struct, gc=False):
    closes_at: float
    used: int = 0


class Allowance:
    def __init__(self, limit: int, seconds: float) -> None:
        self.limit, self._seconds = limit, seconds
        self.limit_header = (b"x-ratelimit-limit", b"%d" % limit)
        self._windows: OrderedDict[str, _Window] = OrderedDict()  # in the order that they close

    def spend(self, client: str) -> tuple[int, int]:
        """Returns the requests left, which is negative past the limit, and the seconds until there are more."""
        now, windows = time.monotonic(), self._windows
        window = windows.get(client)
        if window is None or window.closes_at <= now:
            while windows and (len(windows) >= MOST_CLIENTS or next(iter(windows.values())).closes_at <= now):
                windows.popitem(last=False)
            window = windows[client] = _Window(now + self._seconds)
        window.used += 1
        return self.limit - window.used, math.ceil(window.closes_at - now - _ROUNDING) or 1


class RateLimits:
    def __init__(self, app: App, settings: ApiSettings) -> None:
        self._app, self._keys = app, settings.keys
        self._shared = Allowance(settings.rate_limit, settings.rate_limit_window)
        self._apart = {
            path: Allowance(settings.rate_limit_events, settings.rate_limit_window)
            for path in ("/api/events", "/api/auth/challenge")
        }

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        path = normalize_path(scope["path"]).removeprefix("/frontend")  # as the router will read it
        if path not in _PROBES and not path.startswith(_ASSETS) and not self._has_key(scope):
            allowance = self._apart.get(path, self._shared)
            left, seconds = allowance.spend(scope["client_network"])
            scope["response_headers"] += [
                allowance.limit_header,
                (b"x-ratelimit-remaining", b"%d" % max(0, left)),
                (b"x-ratelimit-reset", b"%d" % seconds),
            ]
            if left < 0:
                message = f"Too many requests. Try again in {seconds} s."
                details = {"statusCode": 429, "message": message}
                raise ApiError(429, message, headers={"retry-after": str(seconds)}, details=details)
        await self._app(scope, receive, send)

    def _has_key(self, scope: Message) -> bool:
        """Any key exempts its holder on every route, so that an audit can page the whole log."""
        authorization = scope["fields"].get(b"authorization")
        return bool(authorization and find_key(self._keys, bearer_token(authorization)))
