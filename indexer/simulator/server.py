"""The HTTP server, on loopback and in a thread of its own."""

import asyncio
import socket
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import count, repeat
from typing import Any, NamedTuple, Self

import msgspec
import uvloop
from aiohttp import web

from ledgerfold.indexer.simulator import contracts, faults, horizon, methods
from ledgerfold.indexer.simulator.chain import Chain
from ledgerfold.indexer.simulator.faults import Fault
from ledgerfold.indexer.simulator.get_events import get_events
from ledgerfold.indexer.simulator.node import Node, Settings, View
from ledgerfold.indexer.simulator.protocol import INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, RpcError
from ledgerfold.schema.errors import LedgerfoldError

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 512 * 1024
REQUESTS_KEPT = 10_000
HORIZON = "horizon"  # stands for a method, where calls to Horizon are counted or made to fail

_MEBIBYTE = 2**20
_METHODS: dict[str, Callable[[View, Any], dict[str, object] | list[bytes]]] = {
    "getEvents": get_events,
    "getHealth": methods.get_health,
    "getNetwork": methods.get_network,
    "getLatestLedger": methods.get_latest_ledger,
    "getLedgers": methods.get_ledgers,
    "getLedgerEntries": contracts.get_ledger_entries,
    "simulateTransaction": contracts.simulate_transaction,
}


class Request(NamedTuple):
    method: str
    params: Any
    headers: Mapping[str, str]
    path: str
    at: float


class _Call(msgspec.Struct):
    method: str
    id: int | str | None = None
    params: Any = None


class Simulator:
    """A Stellar RPC server for a chain, and a Horizon at the same URL. Its attributes may be changed as it runs."""

    def __init__(
        self,
        chain: Chain,
        *,
        max_limit: int = 10_000,
        version: float = 28,
        nodes: Iterable[Node] = (),
        scan_limit: int | None = None,
        required_headers: Mapping[str, str] | None = None,
        metadata_bytes: int = 1_000_000,
        retry_after: int | str = 1,
        oversized_bytes: int = 1024 * _MEBIBYTE,
        port: int = 0,
    ) -> None:
        self.chain = chain
        self.max_limit = max_limit
        self.version = version
        self.nodes = list(nodes) or [Node()]
        self.scan_limit = scan_limit
        self.required_headers = dict(required_headers or {})
        self.metadata_bytes = metadata_bytes
        self.retry_after = retry_after
        self.oversized_bytes = oversized_bytes
        self.port = port
        self.calls: Counter[str] = Counter()
        self.first_called_at: dict[str, float] = {}
        self.bytes_sent = 0
        self._requests: deque[Request] = deque(maxlen=REQUESTS_KEPT)
        self._faults: defaultdict[str | None, deque[Fault]] = defaultdict(deque)
        self._last_result: dict[str, list[bytes]] = {}
        self._last_params: dict[str, Any] = {}
        self._turns = count()

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def requests(self) -> list[Request]:
        """The latest calls, oldest first. It is a copy, which is safe to read while more arrive."""
        return list(self._requests)

    @property
    def faults_pending(self) -> int:
        return sum(map(len, list(self._faults.values())))

    def fail(self, fault: Fault, times: int = 1, method: str | None = "getEvents") -> None:
        """Queue a fault for the next calls of a method, or of any method if that is None."""
        if method not in (None, HORIZON, *_METHODS):
            raise LedgerfoldError(f"The simulator has no method {method!r}. Choose from {', '.join(_METHODS)}.")
        self._faults[method].extend(repeat(fault, times))

    def recover(self) -> None:
        """Forget the faults that are still queued."""
        self._faults = defaultdict(deque)

    def __enter__(self) -> Self:
        """Start serving. Entered again after an exit, it comes back on the same port."""
        try:
            listener = socket.create_server((HOST, self.port))
        except OSError as error:
            raise LedgerfoldError(f"Cannot listen on port {self.port}: {error.strerror}. Choose another.") from error
        self.port = listener.getsockname()[1]
        self._runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self._loop = self._runner.get_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(listener,), name="simulator", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def _run(self, listener: socket.socket) -> None:
        with self._runner:
            self._runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_post("/{path:.*}", self._handle)  # providers keep a key in the path
        app.router.add_get("/{path:.*}accounts/{id}{operations:(/operations)?}", self._handle_horizon)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await self._stopping.wait()
        await runner.cleanup()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if request.content_type != "application/json":
            return web.Response(status=415)
        try:
            call = msgspec.json.decode(await request.read(), type=_Call)
        except web.HTTPRequestEntityTooLarge:
            return web.Response(status=500, text="http: request body too large")
        except msgspec.ValidationError:
            return await self._send(request, _failure(None, RpcError(INVALID_REQUEST, "invalid request")))
        except (msgspec.DecodeError, UnicodeDecodeError):
            return await self._send(request, _failure(None, RpcError(PARSE_ERROR, "invalid request value")))
        self._record(Request(call.method, call.params, request.headers, request.path_qs, time.time()))
        if any(request.headers.get(name) != value for name, value in self.required_headers.items()):
            return web.Response(status=401, text="Unauthorized")
        fault = self._next_fault(call.method)
        if (response := await faults.http_failure(fault, request, self.retry_after)) is not None:
            return response
        try:
            pieces = [_opening(call.id, b"result"), *self._result(call, fault), b"}"]
        except RpcError as error:
            pieces = _failure(call.id, error)
        return await self._send(request, pieces, fault)

    async def _handle_horizon(self, request: web.Request) -> web.StreamResponse:
        self._record(Request(HORIZON, dict(request.query), request.headers, request.path_qs, time.time()))
        fault = self._next_fault(HORIZON)
        if (response := await faults.http_failure(fault, request, self.retry_after)) is not None:
            return response
        with self.chain.lock:
            document = horizon.answer(self.chain.state.accounts, request)
        return await self._send(request, [msgspec.json.encode(document)], fault)

    def _next_fault(self, method: str) -> Fault | None:
        queue = self._faults.get(method) or self._faults.get(None)
        return queue.popleft() if queue else None

    def _record(self, request: Request) -> None:
        self._requests.append(request)
        self.calls[request.method] += 1
        self.first_called_at.setdefault(request.method, request.at)

    def _result(self, call: _Call, fault: Fault | None) -> list[bytes]:
        if call.method not in _METHODS or (call.method == "getLedgers" and self.version < 22.1):
            raise RpcError(METHOD_NOT_FOUND, "method not found")
        if error := faults.rpc_error(fault, call.method):
            raise error
        redeliver = fault is Fault.REDELIVER and _goes_on_from(self._last_params.get(call.method), call.params)
        if not redeliver and (fault is not Fault.REPEAT or call.method not in self._last_result):
            nodes = self.nodes
            node = nodes[next(self._turns) % len(nodes)]
            chain = node.chain or self.chain
            settings = Settings(self.version, self.max_limit, self.scan_limit, self.metadata_bytes)
            with chain.lock:
                result = _METHODS[call.method](View(chain, node, settings), call.params)
            self._last_result[call.method] = result if isinstance(result, list) else [msgspec.json.encode(result)]
            self._last_params[call.method] = call.params
        return self._last_result[call.method]

    async def _send(self, request: web.Request, pieces: list[bytes], fault: Fault | None = None) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        if fault is Fault.OVERSIZED:
            # Still valid JSON, and of no declared length, so only a client that counts can refuse it.
            whole, rest = divmod(self.oversized_bytes, _MEBIBYTE)
            pieces = [*pieces[:-1], *repeat(b" " * _MEBIBYTE, whole), b" " * rest, pieces[-1]]
        else:
            response.content_length = length = sum(map(len, pieces))
            if fault is Fault.CUT:
                pieces = [b"".join(pieces)[: length // 2]]
        with suppress(ConnectionError):  # a client may leave at any time
            await response.prepare(request)
            for piece in pieces:
                self.bytes_sent += len(piece)
                await response.write(piece)
        if fault is Fault.CUT:
            faults.hang_up(request)
        return response


def _opening(id: int | str | None, member: bytes) -> bytes:
    return b'{"jsonrpc":"2.0","id":%b,"%b":' % (msgspec.json.encode(id), member)


def _failure(id: int | str | None, error: RpcError) -> list[bytes]:
    return [_opening(id, b"error"), msgspec.json.encode(error.body), b"}"]


def _goes_on_from(earlier: Any, later: Any) -> bool:
    match earlier, later:
        case {"pagination": {"cursor": str(before)}}, {"pagination": {"cursor": str(after)}}:
            return before <= after and earlier.get("filters") == later.get("filters")
    return False
