"""The ways in which a real server, or the proxy before it, fails."""

import asyncio
from enum import Enum, auto

from aiohttp import web

from ledgerfold.indexer.simulator.protocol import INTERNAL, INVALID_REQUEST, RpcError


class Fault(Enum):
    SCAN_LIMIT = auto()
    QUEUE_FULL = auto()
    CRASH = auto()
    DATABASE = auto()
    EMPTY_DATABASE = auto()
    UNHEALTHY = auto()
    UNAVAILABLE = auto()
    GATEWAY_TIMEOUT = auto()
    RATE_LIMIT = auto()
    RATE_LIMIT_RETRY_AFTER = auto()
    HTML = auto()
    DISCONNECT = auto()
    CUT = auto()
    HANG = auto()
    OVERSIZED = auto()
    REPEAT = auto()
    REDELIVER = auto()
    """The previous page again, if it was of the same filters and began no later. So it leaves nothing out."""


_HTML = "<html><head><title>{0}</title></head><body><h1>{0}</h1></body></html>"


def too_slow() -> RpcError:
    return RpcError(-32001, "[-32001] request exceeded processing limit threshold")


def unhealthy(seconds: int) -> RpcError:
    minutes, rest = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    latency = f"{hours}h{minutes}m{rest}s".removeprefix("0h").removeprefix("0m")
    return RpcError(INTERNAL, f"[-32603] latency ({latency}) since last known ledger closed is too high (>30s)")


def rpc_error(fault: Fault | None, method: str) -> RpcError | None:
    """The error of a fault that arrives as JSON-RPC, under HTTP 200."""
    match fault:
        case Fault.SCAN_LIMIT:
            return too_slow()
        case Fault.QUEUE_FULL:
            return RpcError(-32098, f"rpc queue for {method} surpassed queue limit of 1000 requests")
        case Fault.CRASH:
            return RpcError(-32003, "[-32003] request failed to process due to internal issue")
        case Fault.DATABASE:
            return RpcError(INVALID_REQUEST, "context deadline exceeded\ndb read failed for requested parameter")
        case Fault.EMPTY_DATABASE:
            return RpcError(INTERNAL, "[-32603] data stores are not initialized: DB is empty")
        case Fault.UNHEALTHY:
            return unhealthy(45)
    return None


async def http_failure(fault: Fault | None, request: web.Request, retry_after: int | str) -> web.Response | None:
    """The response of a fault that strikes before the call is answered."""
    match fault:
        case Fault.UNAVAILABLE:
            return web.Response(status=503)
        case Fault.GATEWAY_TIMEOUT:
            return web.Response(status=504)
        case Fault.RATE_LIMIT:
            return web.Response(status=429, text=_HTML.format("429 Too Many Requests"), content_type="text/html")
        case Fault.RATE_LIMIT_RETRY_AFTER:
            return web.json_response({"error": "rate limited"}, status=429, headers={"Retry-After": str(retry_after)})
        case Fault.HTML:
            return web.Response(text=_HTML.format("Down for maintenance"), content_type="text/html")
        case Fault.DISCONNECT:
            hang_up(request)
            return web.Response()
        case Fault.HANG:
            await asyncio.Event().wait()  # cancelled when the client leaves or the simulator stops
    return None


def hang_up(request: web.Request) -> None:
    if request.transport:
        request.transport.close()
