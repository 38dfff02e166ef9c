"""HTTP to an upstream server: one attempt for each call, and the point where every call is recorded."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Literal, Self, TypeAlias, TypeVar
from urllib.parse import urlsplit

import msgspec

from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.values import escape
from ledgerfold.schema import tracing

if TYPE_CHECKING:
    import aiohttp  # slow to load, and most commands that import this module make no call

    from ledgerfold.indexer.archive.recorder import Recorder

T = TypeVar("T")
Failure: TypeAlias = Literal["rate_limit", "timeout", "transport", "garbled", "too_large", "out_of_range", "refused"]

MAX_REPLY_BYTES = 32 * 2**20
_LONGEST_RETRY_AFTER = 3600.0

_gatherings: ContextVar[tuple[list[Reply], ...]] = ContextVar("gatherings", default=())


class UpstreamError(Exception):
    """The call failed, and may work later. The message holds no secret."""

    def __init__(
        self, message: str, kind: Failure = "refused", reply: Reply | None = None, retry_after: float = 0
    ) -> None:
        super().__init__(message)
        self.kind, self.reply, self.retry_after = kind, reply, retry_after


def method_of(reply: Reply) -> str:
    """The RPC's method. A GET has no name but its path, which can hold any address."""
    return reply.endpoint.rpartition("#")[2] if reply.method == "POST" else reply.method


@contextmanager
def gathering() -> Iterator[list[Reply]]:
    """Collects the replies to the calls made inside, for a caller that learns only later whether they matter."""
    replies: list[Reply] = []
    token = _gatherings.set((*_gatherings.get(), replies))
    try:
        yield replies
    finally:
        _gatherings.reset(token)


class Upstream:
    """A call that fails is always recorded. Of the rest, a sample is, and any that the caller keeps."""

    def __init__(
        self,
        source_key: str,
        endpoint: Endpoint,
        recorder: "Recorder | None" = None,
        *,
        timeout: float = 30,
        max_reply_bytes: int = MAX_REPLY_BYTES,
        pace: float = 0,
    ) -> None:
        """`pace` is the most calls to begin in a second. 0 sets no limit."""
        self.source_key, self.endpoint, self._recorder = source_key, endpoint, recorder
        self._timeout, self._max_reply_bytes = timeout, max_reply_bytes
        self._resume_at = 0.0  # a Retry-After holds for every caller
        self._spacing, self._turn = 1 / pace if pace else 0, asyncio.Lock()
        if recorder:
            recorder.conceal(endpoint.secrets)

    async def __aenter__(self) -> Self:
        import aiohttp

        self._session = aiohttp.ClientSession(
            headers={"User-Agent": "ledgerfold"} | self.endpoint.headers,
            timeout=aiohttp.ClientTimeout(total=self._timeout, sock_connect=10),
            read_bufsize=2**22,
        )
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._session.close()

    async def get(self, path: str, query: Mapping[str, str | int] | None = None, subject: str | None = None) -> Reply:
        """`path` starts with a slash, and follows the endpoint's own."""
        reply = Reply(self.source_key, f"{self.endpoint}{path}", request_params=query, subject=subject)
        return await self._call(path, reply, path, query=query)

    async def post(self, operation: str, document: object, subject: str | None = None, path: str = "") -> Reply:
        """Sends JSON. `operation` tells apart the calls that share a URL, in messages and in the archive."""
        endpoint = f"{self.endpoint}{path}#{operation}"
        reply = Reply(self.source_key, endpoint, method="POST", request_params=document, subject=subject)
        return await self._call(operation, reply, path, document=document)

    def decode(self, reply: Reply, shape: type[T]) -> T:
        try:
            # Not strict, because servers give some numbers as strings.
            return msgspec.json.decode(reply.body or b"", type=shape, strict=False)
        except (ValueError, RecursionError) as error:
            raise self.failed(reply, f"{reply.endpoint} gave a garbled reply: {self.quote(error)}", "garbled") from None

    def keep(
        self, *replies: Reply, subject: str | None = None, collection_run_id: str | None = None, whole: bool = False
    ) -> None:
        """Records replies that something rests on. `whole` lifts the cap on their bodies."""
        for reply in replies:
            reply.subject = subject or reply.subject
            reply.collection_run_id = collection_run_id or reply.collection_run_id
            if self._recorder:
                self._recorder.record(reply, whole=whole)

    def failed(self, reply: Reply, message: str, kind: Failure, retry_after: float = 0) -> UpstreamError:
        """Records a reply as a failure, and gives the error to raise."""
        if self._recorder and not reply.error_message:
            self._recorder.tally.add("rpc_failures", f"{self._label(reply)} {kind}")
        reply.error_message = message
        self.keep(reply)
        return UpstreamError(message, kind, reply, retry_after)

    def quote(self, said: object) -> str:
        """What another party said, fit to be stored and shown."""
        return escape(self.endpoint.redact(str(said))[:300].encode(errors="replace"))

    async def _call(
        self, name: str, reply: Reply, path: str, query: Mapping[str, str | int] | None = None, document: object = None
    ) -> Reply:
        await self._pause()
        if self._recorder:
            self._recorder.tally.add("rpc_calls", self._label(reply))
        known = {"ledgerfold.source": self.source_key, "server.address": urlsplit(self.endpoint.url).hostname or ""}
        with tracing.span(method_of(reply), known, outgoing=True) as attributes:
            try:
                return await self._exchange(name, reply, path, query, document)
            finally:
                if reply.status_code:
                    attributes["http.response.status_code"] = reply.status_code

    async def _exchange(
        self, name: str, reply: Reply, path: str, query: Mapping[str, str | int] | None, document: object
    ) -> Reply:
        import aiohttp

        began, retry_after = time.monotonic(), 0.0
        failure: tuple[str, Failure] | None = None
        try:
            # A redirect would carry the headers, keys and all, to wherever it points.
            async with self._session.request(
                reply.method, self._url(path), params=query, json=document, allow_redirects=False
            ) as response:
                reply.status_code, reply.content_type = response.status, response.headers.get("Content-Type")
                retry_after = _retry_after(response.headers.get("Retry-After", ""))
                reply.body = await self._body(response)
            if reply.body is None:
                failure = (
                    f"The reply to {name} is larger than the limit of {self._max_reply_bytes:,} bytes",
                    "too_large",
                )
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            failure = f"{self.endpoint} is unreachable: {self.quote(error)}", "transport"
        except TimeoutError:
            failure = f"{name} took more than {self._timeout:g} s", "timeout"
        except aiohttp.ClientError as error:  # its text can hold the URL
            failure = f"{name} broke off ({type(error).__name__})", "transport"
        seconds = time.monotonic() - began
        reply.collected_at, reply.latency_ms = datetime.now(UTC), round(seconds * 1000)
        if self._recorder:
            self._recorder.tally.observe("rpc_seconds", self._label(reply), seconds)
        for replies in _gatherings.get():
            replies.append(reply)
        if (status := reply.status_code) and not 200 <= status < 300:  # whatever became of its body
            self._resume_at = max(self._resume_at, time.monotonic() + retry_after)
            message = f"{self.endpoint} answered {name} with HTTP {status}."
            raise self.failed(reply, message, "rate_limit" if status == 429 else "refused", retry_after)
        if failure:
            reply.error_kind = "timeout" if failure[1] == "timeout" else "transport"
            raise self.failed(reply, *failure)
        if self._recorder:
            self._recorder.sample(reply)
        return reply

    def _label(self, reply: Reply) -> str:
        return f"{self.source_key} {method_of(reply)}"

    def _url(self, path: str) -> str:
        base = urlsplit(self.endpoint.url)
        return base._replace(path=base.path.rstrip("/") + path).geturl() if path else self.endpoint.url

    async def _pause(self) -> None:
        async with self._turn:  # a slot is taken only when it comes, so a caller that is cancelled wastes none
            waited_for = 0.0
            while self._resume_at > waited_for and (seconds := self._resume_at - time.monotonic()) > 0:
                waited_for = self._resume_at  # a Retry-After may move it meanwhile
                await asyncio.sleep(seconds)
            self._resume_at = time.monotonic() + self._spacing

    async def _body(self, response: "aiohttp.ClientResponse") -> bytes | None:
        """None if it is too large."""
        chunks: list[bytes] = []
        size = 0
        while max(size, response.content_length or 0) <= self._max_reply_bytes:
            if not (chunk := await response.content.readany()):
                return b"".join(chunks)
            chunks.append(chunk)
            size += len(chunk)
        return None


def _retry_after(header: str) -> float:
    seconds = 0.0
    with suppress(ValueError, TypeError):
        is_date = not header.replace(".", "", 1).isdecimal()
        seconds = (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds() if is_date else float(header)
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER)
