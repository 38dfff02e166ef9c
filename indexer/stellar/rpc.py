"""Stellar RPC over HTTP: one attempt for each call, and errors classed by what to do next."""

import asyncio
import hashlib
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import aiohttp
import msgspec
from msgspec import Meta, Struct

from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.values import escape

MAX_REPLY_BYTES = 32 * 2**20
_LONGEST_RETRY_AFTER = 3600.0

_ADVICE = {
    401: "Check the key in SOROBAN_RPC_URL or STELLAR_RPC_HEADERS.",
    403: "Check the key in SOROBAN_RPC_URL or STELLAR_RPC_HEADERS, and what the provider allows it.",
    429: "The provider is limiting the rate of calls.",
    **dict.fromkeys((404, 405), "Check that SOROBAN_RPC_URL is the whole URL of a Stellar RPC server."),
    **dict.fromkeys((301, 302, 303, 307, 308), "Redirects are not followed: set SOROBAN_RPC_URL to the final URL."),
}

T = TypeVar("T")


class RpcError(Exception):
    """The call failed, and may work later. The message holds no secret."""

    def __init__(self, message: str, *, code: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.code, self.retry_after = code, retry_after


class TooMuch(RpcError):
    """The node ran out of time, or its reply was too large: ask for less."""


class RateLimited(RpcError):
    """The provider answered HTTP 429."""

    def __init__(self, message: str, method: str, retry_after: float) -> None:
        super().__init__(message, retry_after=retry_after)
        self.method = method


class OutOfRange(RpcError):
    """The ledger is not on this node. Only the two numbers say whether it is lost or yet to come."""

    def __init__(self, message: str, oldest: int, latest: int) -> None:
        super().__init__(message)
        self.oldest, self.latest = oldest, latest


async def from_any_node(ask: Callable[[], Awaitable[T]]) -> T:
    """One URL is often several nodes, so a follow-up question may first reach one that lacks the ledger."""
    for _ in range(2):
        with suppress(OutOfRange):
            return await ask()
    return await ask()


class Health(Struct, rename="camel"):
    oldest_ledger: int
    latest_ledger: int


class Ledger(Struct):
    sequence: int
    hash: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
    close_time: Annotated[int, Meta(ge=0, lt=2**37)] = msgspec.field(name="ledgerCloseTime")

    @property
    def closed_at(self) -> datetime:
        return datetime.fromtimestamp(self.close_time, UTC)


class _Ledgers(Struct):
    ledgers: list[Ledger]


class _Network(Struct):
    passphrase: Annotated[str, Meta(pattern=r"^[^\x00]{1,200}$")]


class _Failure(Struct):
    code: int = 0
    message: str = ""


class _Envelope(Struct, Generic[T]):
    result: T | None = None
    error: _Failure | None = None


class Reply(NamedTuple):
    method: str
    body: bytes

    @property
    def hash(self) -> bytes:
        return hashlib.sha256(self.body).digest()


_RANGE = re.compile(r"(?:ledger range:|oldest ledger:) (\d{1,10})(?: -| and the latest ledger:) (\d{1,10})")


class Rpc:
    def __init__(self, endpoint: Endpoint, *, timeout: float = 30, max_reply_bytes: int = MAX_REPLY_BYTES) -> None:
        self.endpoint = endpoint
        self._timeout, self._max_reply_bytes = timeout, max_reply_bytes
        self._resume_at = 0.0  # a Retry-After holds for every caller and every method

    async def __aenter__(self) -> "Rpc":
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json", "User-Agent": "ledgerfold"} | self.endpoint.headers,
            timeout=aiohttp.ClientTimeout(total=self._timeout, sock_connect=10),
            read_bufsize=2**22,
        )
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._session.close()

    async def health(self) -> Health:
        return self.parse(await self.call("getHealth"), Health)

    async def passphrase(self) -> str:
        return self.parse(await self.call("getNetwork"), _Network).passphrase

    async def ledger(self, sequence: int) -> Ledger:
        """One ledger's hash. No method returns a header alone, so this costs megabytes."""
        reply = await self.call("getLedgers", startLedger=sequence, pagination={"limit": 1})
        for ledger in self.parse(reply, _Ledgers).ledgers:
            if ledger.sequence == sequence:
                return ledger
        raise RpcError(f"getLedgers did not return ledger {sequence}")

    async def call(self, method: str, **params: Any) -> Reply:
        request = {"jsonrpc": "2.0", "id": 1, "method": method} | ({"params": params} if params else {})
        await self._pause()
        try:
            # A redirect would carry the headers, keys and all, to wherever it points.
            async with self._session.post(
                self.endpoint.url, data=msgspec.json.encode(request), allow_redirects=False
            ) as response:
                if response.status != 200:
                    raise self._refusal(method, response)
                return Reply(method, await self._body(response))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise RpcError(f"{self.endpoint} is unreachable: {self._quote(error)}") from None
        except TimeoutError:
            raise TooMuch(f"{method} took more than {self._timeout:g} s") from None
        except aiohttp.ClientError as error:  # its text can hold the URL
            raise RpcError(f"{method} broke off ({type(error).__name__})") from None

    def parse(self, reply: Reply, shape: type[T]) -> T:
        """The reply's result. Errors arrive with HTTP 200, so they are raised from here."""
        try:
            # Not strict, because some methods give their numbers as strings.
            envelope: _Envelope[T] = msgspec.json.decode(reply.body, type=_Envelope[shape], strict=False)  # type: ignore[valid-type]
        except (ValueError, RecursionError) as error:
            raise RpcError(f"{reply.method} gave a garbled reply: {self._quote(error)}") from None
        if envelope.result is not None:
            return envelope.result
        failure = envelope.error or _Failure(message="no result")
        message = f"{reply.method} failed with {failure.code}: {self._quote(failure.message)}"
        if bounds := _RANGE.search(failure.message):
            raise OutOfRange(message, int(bounds[1]), int(bounds[2]))
        too_slow = failure.code == -32001 or "deadline exceeded" in failure.message
        raise (TooMuch if too_slow else RpcError)(message, code=failure.code)

    async def _pause(self) -> None:
        if (seconds := self._resume_at - time.monotonic()) > 0:
            await asyncio.sleep(seconds)

    def _refusal(self, method: str, response: aiohttp.ClientResponse) -> RpcError:
        status, retry_after = response.status, _retry_after(response)
        self._resume_at = max(self._resume_at, time.monotonic() + retry_after)
        message = f"{self.endpoint} answered {method} with HTTP {status}. {_ADVICE.get(status, '')}".rstrip()
        if status == 429:
            return RateLimited(message, method, retry_after)
        return (TooMuch if status in (408, 413, 504) else RpcError)(message, retry_after=retry_after)

    async def _body(self, response: aiohttp.ClientResponse) -> bytes:
        chunks: list[bytes] = []
        size = 0
        while max(size, response.content_length or 0) <= self._max_reply_bytes:
            if not (chunk := await response.content.readany()):
                return b"".join(chunks)
            chunks.append(chunk)
            size += len(chunk)
        raise TooMuch(f"The RPC's reply is larger than the limit of {self._max_reply_bytes:,} bytes")

    def _quote(self, said: object) -> str:
        """What another party said, fit to be stored and shown."""
        return escape(self.endpoint.redact(str(said))[:300].encode(errors="replace"))


def _retry_after(response: aiohttp.ClientResponse) -> float:
    header, seconds = response.headers.get("Retry-After", ""), 0.0
    with suppress(ValueError, TypeError):
        is_date = not header.replace(".", "", 1).isdecimal()
        seconds = (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds() if is_date else float(header)
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER)
