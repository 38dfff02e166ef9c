"""Interest that was distributed, and documents that were attached."""

from typing import Literal

from litestar import Response, get
from msgspec import Struct

from ledgerfold.api.backend import HttpRequest, json_response
from ledgerfold.api.bodies import Kept
from ledgerfold.api.dao.forms import LIMIT, address_parameter, known_hash, number_parameter
from ledgerfold.api.dao.reads.paging import BEFORE, cache_for, choice, limit_of, not_empty, operation, span_before
from ledgerfold.api.dao.scope import reader_of
from ledgerfold.api.errors import ApiError
from ledgerfold.api.parameters import query_of
from ledgerfold.api.wire import Amount, Time, shown, timestamp
from ledgerfold.readmodel.dao import tables
from ledgerfold.readmodel.dao.queries import lists
from ledgerfold.readmodel.dao.queries.reader import Page

_KIND = choice("kind", "loan", "treasury")
_PROPOSAL, _CALLER = not_empty(number_parameter("proposal_id")), not_empty(address_parameter("caller"))


class Interest(Struct):
    id: int
    event_id: str
    ledger: int
    amount: Amount
    asset: str | None
    active_members: int
    tx_hash: str | None
    created_at: Time


class Document(Struct):
    id: int
    event_id: str
    kind: Literal["loan", "treasury"]
    proposal_id: int
    caller: str
    ledger: int
    tx_hash: str | None
    attached_at: Time
    # The rest is what ourdao-frontend reads. The event has no content hash, so `cid` is empty.
    attached_by: str
    created_at: Time
    cid: str


@get("/api/interest", kept=Kept.UNTIL_REVISION)
async def interest(request: HttpRequest) -> Response[bytes]:
    query = query_of(request.scope)
    asked, limit = span_before(query), limit_of(query)
    dao = await reader_of(request)
    rows, _ = await lists.rows(dao, tables.InterestDistribution, Page(*asked, limit))
    body = [shown(Interest, row, asset=row.asset or None, tx_hash=known_hash(row.tx_hash)) for row in rows]
    return json_response(body, cache=cache_for(query, asked, dao.folded_through))


@get("/api/documents", kept=Kept.UNTIL_REVISION)
async def documents(request: HttpRequest) -> Response[bytes]:
    query = query_of(request.scope)
    asked, limit = span_before(query), limit_of(query)
    filters = {each.name: each.read(query) for each in (_PROPOSAL, _CALLER, _KIND)}
    if filters["proposal_id"] is not None and not filters["kind"]:
        raise ApiError(400, "proposal_id needs kind, because loan and treasury proposals are numbered separately.")
    dao = await reader_of(request)
    rows, _ = await lists.rows(dao, tables.Document, Page(*asked, limit), **filters)
    return json_response(list(map(_document, rows)), cache=cache_for(query, asked, dao.folded_through))


def _document(row: tables.Document) -> Document:
    created_at = timestamp(row.attached_at)
    return shown(Document, row, tx_hash=known_hash(row.tx_hash), attached_by=row.caller, created_at=created_at, cid="")


HANDLERS = [interest, documents]
OPERATIONS = [
    operation("/api/interest", "Distributions of interest, newest first", list[Interest], LIMIT, BEFORE),
    operation("/api/documents", "Documents, newest first", list[Document], _KIND, _PROPOSAL, _CALLER, LIMIT, BEFORE),
]
