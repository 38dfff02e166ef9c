"""A contract's digest."""

from dataclasses import replace

from litestar import Response, get

from ledgerfold.api import parameters
from ledgerfold.api.backend import HttpRequest, backend_of, json_response
from ledgerfold.api.errors import ApiError
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import query_of, whole
from ledgerfold.indexer.audit.digests import Digest, NotCovered, NotSealed, Tampered, read_digest
from ledgerfold.indexer.stellar.position import LAST_LEDGER

_CONTRACT = replace(parameters.CONTRACT, required=True)
_FROM, _TO = (whole(name, f"a ledger from 1 to {LAST_LEDGER}", 1, LAST_LEDGER) for name in ("fromLedger", "toLedger"))


@get("/api/v1/digest")
async def digest(request: HttpRequest) -> Response[bytes]:
    backend, query = backend_of(request), query_of(request.scope)
    contract, first, last = _CONTRACT.require(query), _FROM.read(query), _TO.read(query)
    if first and last and first > last:
        raise ApiError(400, "fromLedger must not be above toLedger.")
    try:
        async with backend.digesting:
            return json_response(await read_digest(backend.database, contract, first, last))
    except NotCovered as refusal:
        raise ApiError(409, str(refusal), code="NOT_COVERED") from None
    except Tampered as refusal:
        raise ApiError(409, str(refusal), code="LOG_CHANGED") from None
    except NotSealed as refusal:
        raise ApiError(503, str(refusal), code="NOT_SEALED", headers={"retry-after": "5"}) from None


HANDLERS = [digest]
OPERATIONS = [Operation("/api/v1/digest", "The digest of a contract's events", Digest, (_CONTRACT, _FROM, _TO))]
