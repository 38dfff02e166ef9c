"""Runs the API on Granian, inside this process, so that nothing is left holding the port when the process dies."""

import asyncio
import errno
import os
import resource
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

import msgspec
import structlog
from granian.constants import HTTPModes, Interfaces
from granian.http import HTTP1Settings
from granian.log import LogLevels
from granian.net import SocketHolder  # type: ignore[attr-defined]
from granian.server.embed.asyncio import Server

from ledgerfold.api.asgi import App
from ledgerfold.api.settings import ApiSettings
from ledgerfold.api.site import Site
from ledgerfold.readmodel.projection import Projection
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.schema.tasks import first_of

__all__ = ["ApiSettings", "run_api"]

logger = structlog.get_logger()

GRACE = 2.0  # seconds that a request in progress has to finish, at shutdown
_BACKLOG = 4096
# They share the listener. An embedded Granian has one thread for its sockets, and the kernel's sends are most of
# the time that a frame takes to reach thousands of clients.
_SERVERS = 2
_SPARE_FILES = 256  # kept from streams, for other requests and the database
_REQUESTS = 4096  # that there is room for at once, beside the streams


async def run_api(
    conninfo: str,
    projections: Sequence[Projection],
    settings: ApiSettings,
    on_listening: Callable[[str], None] = lambda url: None,
) -> None:
    """Runs until it is cancelled. With port 0 it takes a free one, and `on_listening` is told which."""
    settings = msgspec.structs.replace(settings, max_streams=_streams_allowed(settings.max_streams))
    site = Site(conninfo, projections, settings)
    with _listen(settings) as listener:
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        async with site, _serving(site.answer, listener, settings) as serving:
            logger.info("Listening", action="listening", url=url)
            on_listening(url)
            await first_of(site.keep(), asyncio.shield(serving))


def _streams_allowed(wanted: int) -> int:
    """Each stream is an open file, and the soft limit on those is often only 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = wanted + _REQUESTS
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return wanted
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (needed if hard == resource.RLIM_INFINITY else min(needed, hard), hard)
        )
    return max(1, min(wanted, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_FILES))


def _listen(settings: ApiSettings) -> socket.socket:
    """Granian's own socket has SO_REUSEPORT, with which a second server would silently take half of the requests."""
    host, port = settings.host, settings.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    dual = family == socket.AF_INET6 and socket.has_dualstack_ipv6()  # or `::` would refuse IPv4 clients
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=dual)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise LedgerfoldError(
                f"Port {port} on {host} is already in use. Stop what is using it, or set PORT to another."
            ) from None
        raise LedgerfoldError(f"Cannot listen on {host}, port {port}: {error.strerror}. Check HOST and PORT.") from None
    # Each connection inherits these. The second drops a client that has stopped reading, where the system can.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(settings.stream_idle_timeout / 2 * 1000))
    return listener


class _Granian(Server):
    def __init__(self, app: App, listener: socket.socket, settings: ApiSettings) -> None:
        super().__init__(
            app,
            interface=Interfaces.ASGINL,
            http=HTTPModes.http1,
            # Its one timer runs from the last response to the end of the next request's headers.
            http1_settings=HTTP1Settings(header_read_timeout=round(settings.keep_alive_timeout * 1000)),
            websockets=False,
            # It counts the requests that Python has yet to take up. Every stream's client may come back at once.
            backpressure=settings.max_streams + _REQUESTS,
            log_level=LogLevels.error,
            log_dictconfig={"handlers": {}, "loggers": {}},  # so that its errors reach the root logger
        )
        self._listener = listener

    def _init_shared_socket(self) -> None:
        self._ssp, self._shd = None, SocketHolder(self._listener.detach(), False, _BACKLOG)  # type: ignore


@asynccontextmanager
async def _serving(
    app: App, listener: socket.socket, settings: ApiSettings
) -> AsyncIterator[asyncio.Future[list[None]]]:
    port = listener.getsockname()[1]
    servers = [_Granian(app, listener.dup(), settings) for _ in range(_SERVERS)]
    listener.close()
    serving = asyncio.gather(*(server.serve() for server in servers))
    try:
        yield serving
    finally:
        for server in servers:
            server.stop()  # type: ignore[no-untyped-call]
        await asyncio.wait([serving], timeout=GRACE)
        if not serving.done():
            _hang_up(port)
            await asyncio.wait([serving], timeout=GRACE)


def _hang_up(port: int) -> None:
    """Granian waits for ever on a client that does not read, and has no call to drop one. So we find its socket."""
    for descriptor in os.listdir("/dev/fd"):
        with suppress(OSError), socket.fromfd(int(descriptor), socket.AF_INET6, socket.SOCK_STREAM) as each:
            if isinstance(address := each.getsockname(), tuple) and address[1] == port:
                each.shutdown(socket.SHUT_RDWR)
