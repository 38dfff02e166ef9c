"""Stellar RPC's methods, with errors classed by what to do next."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import Meta, Struct

from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.upstream import MAX_REPLY_BYTES, Failure, Upstream, UpstreamError, method_of

if TYPE_CHECKING:
    from ledgerfold.indexer.archive.recorder import Recorder

_ADVICE = {
    401: "Check the key in SOROBAN_RPC_URL or STELLAR_RPC_HEADERS.",
    403: "Check the key in SOROBAN_RPC_URL or STELLAR_RPC_HEADERS, and what the provider allows it.",
    429: "The provider is limiting the rate of calls.",
    **dict.fromkeys((404, 405), "Check that SOROBAN_RPC_URL is the whole URL of a Stellar RPC server."),
    **dict.fromkeys((301, 302, 303, 307, 308), "Redirects are not followed: set SOROBAN_RPC_URL to the final URL."),
}

T = TypeVar("T")


class RpcError(UpstreamError):
    """The call failed, and may work later. The message holds no secret."""

    code: int | None = None  # of a JSON-RPC error


class TooMuch(RpcError):
    """The node ran out of time, or its reply was too large: ask for less."""


class RateLimited(RpcError):
    """The provider answered HTTP 429."""

    def __init__(self, message: str, reply: Reply, retry_after: float) -> None:
        super().__init__(message, "rate_limit", reply, retry_after)
        self.method = method_of(reply)


class OutOfRange(RpcError):
    """The ledger is not on this node. Only the two numbers say whether it is lost or yet to come."""

    reply: Reply

    def __init__(self, message: str, reply: Reply, oldest: int, latest: int) -> None:
        super().__init__(message, reply=reply)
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
    latest_ledger_close_time: Annotated[int, Meta(ge=0, lt=2**37)] | None = None  # from version 27.1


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


class _Error(Struct):
    code: int = 0
    message: str = ""


class _Envelope(Struct, Generic[T]):
    result: T | None = None
    error: _Error | None = None


_RANGE = re.compile(r"(?:ledger range:|oldest ledger:) (\d{1,10})(?: -| and the latest ledger:) (\d{1,10})")


class Rpc(Upstream):
    def __init__(
        self,
        endpoint: Endpoint,
        recorder: "Recorder | None" = None,
        *,
        source_key: str = "stellar-rpc",
        timeout: float = 30,
        max_reply_bytes: int = MAX_REPLY_BYTES,
        pace: float = 0,
    ) -> None:
        super().__init__(source_key, endpoint, recorder, timeout=timeout, max_reply_bytes=max_reply_bytes, pace=pace)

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
        raise self.failed(reply, f"getLedgers did not return ledger {sequence}", "garbled")

    async def call(self, method: str, *, subject: str | None = None, **params: Any) -> Reply:
        request = {"jsonrpc": "2.0", "id": 1, "method": method} | ({"params": params} if params else {})
        return await self.post(method, request, subject)

    def parse(self, reply: Reply, shape: type[T]) -> T:
        """The reply's result. Errors arrive with HTTP 200, so they are raised from here."""
        envelope: _Envelope[T] = self.decode(reply, _Envelope[shape])  # type: ignore[valid-type]
        if envelope.result is not None:
            return envelope.result
        failure = envelope.error or _Error(message="no result")
        message = f"{method_of(reply)} failed with {failure.code}: {self.quote(failure.message)}"
        if bounds := _RANGE.search(failure.message):
            self.failed(reply, message, "out_of_range")
            raise OutOfRange(message, reply, int(bounds[1]), int(bounds[2]))
        too_slow = failure.code == -32001 or "deadline exceeded" in failure.message
        error = self.failed(reply, message, "timeout" if too_slow else "refused" if envelope.error else "garbled")
        error.code = failure.code
        raise error

    def failed(self, reply: Reply, message: str, kind: Failure, retry_after: float = 0) -> RpcError:
        super().failed(reply, message, kind)
        message = f"{message} {_ADVICE.get(reply.status_code or 0, '')}".rstrip()
        if kind == "rate_limit":
            return RateLimited(message, reply, retry_after)
        too_much = kind in ("timeout", "too_large") or reply.status_code in (408, 413, 504)
        return (TooMuch if too_much else RpcError)(message, kind, reply, retry_after)
