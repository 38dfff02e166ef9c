"""Rate limits, for each client and process: a fixed window that opens at its first request, or a token bucket."""

import math
import time
from collections import OrderedDict

from litestar.utils import normalize_path
from msgspec import Struct

from ledgerfold.api.asgi import App, Message, Receive, Send
from ledgerfold.api.dialects import Limit
from ledgerfold.api.errors import ApiError
from ledgerfold.api.keys import bearer_token, find_key
from ledgerfold.api.settings import ApiSettings

MOST_CLIENTS = 50_000  # for each allowance. Beyond it, the window that would close first is forgotten

PROBES = ("/health", "/ready", "/version", "/health/dependencies", "/metrics")
_ROUNDING = 1e-6  # so that the error of a float never adds a second
_PAGES_PER_CALL = 4  # live tabs use at most half of this allowance: at the defaults, six of them at full pace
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

    def admit(self, scope: Message) -> None:
        left, seconds = self.spend(scope["client_network"])
        scope["response_headers"] += [
            self.limit_header,
            (b"x-ratelimit-remaining", b"%d" % max(0, left)),
            (b"x-ratelimit-reset", b"%d" % seconds),
        ]
        if left < 0:
            raise _refusal(seconds, {}, {"statusCode": 429, "message": _advice(seconds)})


class Buckets:
    """A token bucket for each client. A refused request costs a token too, but the debt never passes one."""

    def __init__(self, per_minute: int, burst: int) -> None:
        self._per_minute, self._burst = per_minute, burst
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()  # tokens and when, least recent first

    def spend(self, client: str) -> int:
        """Returns the seconds to wait, which is 0 for a request that is allowed."""
        now, rate = time.monotonic(), self._per_minute / 60
        tokens, since = self._buckets.pop(client, (self._burst, now))
        if len(self._buckets) >= MOST_CLIENTS:
            self._buckets.popitem(last=False)
        tokens = max(min(self._burst, tokens + (now - since) * rate) - 1, -1)
        self._buckets[client] = tokens, now
        return 0 if tokens >= 0 else max(1, math.ceil((1 - tokens) / rate))

    def admit(self, scope: Message) -> None:
        if seconds := self.spend(scope["client_network"]):
            headers = {
                "x-ratelimit-limit": str(self._per_minute),
                "x-ratelimit-remaining": "0",
                "x-ratelimit-reset": str(math.ceil(time.time()) + seconds),
            }
            raise _refusal(seconds, headers, {"retryAfter": seconds})


def _advice(seconds: int) -> str:
    return f"Too many requests. Try again in {seconds} s."


def _refusal(seconds: int, headers: dict[str, str], details: dict[str, object]) -> ApiError:
    return ApiError(429, _advice(seconds), headers={"retry-after": str(seconds), **headers}, details=details)


class RateLimits:
    def __init__(self, app: App, settings: ApiSettings) -> None:
        self._app, self._keys = app, settings.keys
        self._shared = Allowance(settings.rate_limit, settings.rate_limit_window)
        self._pages = Allowance(settings.rate_limit * _PAGES_PER_CALL, settings.rate_limit_window)
        self._apart = {
            path: Allowance(settings.rate_limit_events, settings.rate_limit_window)
            for path in ("/api/events", "/api/auth/challenge")
        }
        registry = settings.registry
        self._buckets = Buckets(registry.rate_per_minute, registry.rate_burst) if registry.rate_limited else None

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if (allowance := self._allowance_for(scope)) and not self._has_key(scope):
            allowance.admit(scope)
        await self._app(scope, receive, send)

    def _allowance_for(self, scope: Message) -> Allowance | Buckets | None:
        if (limit := scope["dialect"].limit) is Limit.PAGES:
            return self._pages
        if limit is not Limit.WINDOW:
            return self._buckets if limit is Limit.BUCKET else None
        path = normalize_path(scope["path"]).removeprefix("/frontend")  # as the router will read it
        return None if path in PROBES or path.startswith(_ASSETS) else self._apart.get(path, self._shared)

    def _has_key(self, scope: Message) -> bool:
        """Any key exempts its holder on every route, so that an audit can page the whole log."""
        authorization = scope["fields"].get(b"authorization")
        return bool(authorization and find_key(self._keys, bearer_token(authorization)))
