"""Why a reading failed, classed by what to do next. No message holds a secret."""

from typing import ClassVar, Literal, TypeAlias

from ledgerfold.indexer.upstream import UpstreamError

ErrorKind: TypeAlias = Literal["rate_limited", "transport", "contract", "decode"]


class ReadError(Exception):
    kind: ClassVar[ErrorKind]
    transient: ClassVar[bool]
    """Whether another attempt may go better."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # seconds. The reader's next request waits for it


class RateLimited(ReadError):
    """The server answered HTTP 429."""

    kind, transient = "rate_limited", True


class TransportError(ReadError):
    """No usable answer came: a timeout, a broken connection, a server's error or a garbled reply."""

    kind, transient = "transport", True


class ContractError(ReadError):
    """The chain answered, and the answer is no: a call failed, or an entry is missing or archived."""

    kind, transient = "contract", False


class DecodeError(ReadError):
    """A contract gave a well-formed value that does not have the shape its protocol calls for."""

    kind, transient = "decode", False


class CallFailed(ContractError):
    """A contract's function ran and failed, or does not exist. Only this may be taken to mean "no value"."""


class NoSuchFunction(CallFailed):
    pass


class NoSuchAccount(ContractError):
    pass


def typed(error: UpstreamError) -> ReadError:
    # The reply's own message, because `Rpc` adds advice about the settings of the event indexer.
    message = (error.reply and error.reply.error_message) or str(error)
    return (RateLimited if error.kind == "rate_limit" else TransportError)(message, error.retry_after)
