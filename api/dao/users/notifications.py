"""A member's notifications, and marking them read."""

from dataclasses import replace

from litestar import Response, get, patch
from msgspec import Struct

from ledgerfold.api.backend import HttpRequest, backend_of, json_response
from ledgerfold.api.bodies import Kept
from ledgerfold.api.caching import Cache
from ledgerfold.api.dao.forms import LIMIT, address_parameter, known_hash
from ledgerfold.api.dao.reads.paging import BEFORE_ID, ID, from_path, limit_of
from ledgerfold.api.dao.scope import CONTRACT, scope_of
from ledgerfold.api.dao.users.access import require_owner, require_owner_if_private, signer_of
from ledgerfold.api.errors import ApiError
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import query_of
from ledgerfold.api.wire import timestamp
from ledgerfold.readmodel.dao import notifications
from ledgerfold.readmodel.dao.tables import Tone

_OWNER = replace(address_parameter("address"), required=True)


class Notification(Struct):
    id: int
    address: str
    type: Tone
    title: str
    message: str
    ledger: int
    tx_hash: str | None
    event_id: str
    created_at: str
    read: bool


class MarkedRead(Struct):
    updated: int


def _served(row: notifications.Notification) -> Notification:
    fields = row._asdict()
    fields.update(tx_hash=known_hash(row.tx_hash), created_at=timestamp(row.created_at))
    return Notification(**fields)


@get("/api/notifications", kept=Kept.UNTIL_REVISION)
async def newest(request: HttpRequest) -> Response[bytes]:
    query = query_of(request.scope)
    address, before, limit = _OWNER.require(query), BEFORE_ID.read(query), limit_of(query)
    await require_owner_if_private(request, address)
    database, scope, rows = backend_of(request).reads, await scope_of(request), []
    if scope.build and scope.watch:
        rows = await notifications.newest(database, scope.build, scope.watch.id, address, before, limit)
    return json_response([_served(row) for row in rows], cache=Cache.PRIVATE)


@patch("/api/notifications/{id:str}/read")
async def mark_read(request: HttpRequest) -> Response[bytes]:
    signer, number = await signer_of(request), from_path(request, ID)
    backend, scope, row = backend_of(request), await scope_of(request), None
    if scope.build and scope.watch:
        row = await notifications.mark_read(backend.database, scope.build, scope.watch.id, signer, number)
    if not row:
        raise ApiError(404, "There is no such notification.")
    backend.sign_in.require_same(signer, row.address)
    return json_response(_served(row))


@patch("/api/notifications/read-all")
async def mark_all_read(request: HttpRequest) -> Response[bytes]:
    address = _OWNER.require(query_of(request.scope))
    await require_owner(request, address)
    database, scope, updated = backend_of(request).database, await scope_of(request), 0
    if scope.build and scope.watch:
        updated = await notifications.mark_all_read(database, scope.build, scope.watch.id, address)
    return json_response(MarkedRead(updated))


HANDLERS = [newest, mark_read, mark_all_read]
OPERATIONS = [
    Operation(
        "/api/notifications",
        "An address's notifications, newest first. Open, unless the server demands their owner's signature",
        list[Notification],
        (_OWNER, BEFORE_ID, LIMIT, CONTRACT),
        tag="notifications",
    ),
    Operation(
        "/api/notifications/{id}/read",
        "Mark one of the signer's notifications read",
        Notification,
        (ID, CONTRACT),
        tag="notifications",
        method="patch",
        signed=True,
    ),
    Operation(
        "/api/notifications/read-all",
        "Mark all of the signer's notifications read",
        MarkedRead,
        (_OWNER, CONTRACT),
        tag="notifications",
        method="patch",
        signed=True,
    ),
]
