"""What a client is told when a request fails."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec
import psycopg
import structlog
from msgspec import Struct

from ledgerfold.schema.database import is_passing, reason_of

if TYPE_CHECKING:
    from ledgerfold.api.dialects import Dialect

logger = structlog.get_logger()

_CODES = {
    400: "BAD_REQUEST",
    401: "UNAUTHORIZED",
    403: "FORBIDDEN",
    404: "NOT_FOUND",
    408: "REQUEST_TIMEOUT",
    413: "PAYLOAD_TOO_LARGE",
    429: "RATE_LIMITED",
    503: "SERVICE_UNAVAILABLE",
}


class BareError(Struct, rename="camel"):
    error: str


class Error(BareError):
    code: str
    correlation_id: str


class NotReached(Error):
    """A read with `minLedger` that could not be answered."""

    min_ledger: int
    folded_ledger: int | None


class ApiError(Exception):
    """Its message is sent to the client. `details` are further keys of the body."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
        details: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.headers, self.details = status, headers or {}, details or {}
        self.code = code or _CODES.get(status, "CLIENT_ERROR" if status < 500 else "INTERNAL_ERROR")


def answer_to(error: Exception, correlation_id: str, dialect: "Dialect") -> tuple[ApiError, bytes]:
    """The refusal, and its body."""
    refusal = _for_client(error, correlation_id)
    if dialect.failure and refusal is not error and refusal.status >= 500:
        refusal = ApiError(500, dialect.failure)
    if dialect.error_page:
        return refusal.with_traceback(None), dialect.error_page(refusal.status, str(refusal), correlation_id).encode()
    envelope = BareError(str(refusal)) if dialect.failure else Error(str(refusal), refusal.code, correlation_id)
    # Its traceback would form a cycle with the caller's frame, and Granian keeps a connection with an unread body
    # open for as long as the request is referred to.
    return refusal.with_traceback(None), msgspec.json.encode(msgspec.to_builtins(envelope) | dict(refusal.details))


def _for_client(error: Exception, correlation_id: str) -> ApiError:
    """Any other exception's own text goes to the log only."""
    from litestar.exceptions import HTTPException  # slow, and a worker loads this file for its webhooks' filters

    match error:
        case ApiError():
            return error
        case HTTPException(status_code=404 | 405):
            return ApiError(404, "There is no such route.", code="ROUTE_NOT_FOUND")
        case HTTPException(status_code=status) if status < 500:
            return ApiError(status, "The request is malformed.")
        case TimeoutError():
            logger.warning("A query took too long", action="query_timeout", reqId=correlation_id)
            return ApiError(503, "The database took too long to answer.")
        case psycopg.Error() if is_passing(error):
            logger.warning(
                "The database failed", action="database_failed", reason=reason_of(error), reqId=correlation_id
            )
            return ApiError(503, "The database is unavailable.", code="DATABASE_UNAVAILABLE")
        case psycopg.errors.InsufficientPrivilege():
            logger.error(
                "The API's database role lacks a grant. Run `ledgerfold migrate --api-role NAME` as the tables' owner",
                action="grant_missing",
                reason=reason_of(error),
                reqId=correlation_id,
            )
        case _:
            logger.error("A request failed", action="request_failed", reqId=correlation_id, exc_info=error)
    return ApiError(500, "Something went wrong on our side.")
