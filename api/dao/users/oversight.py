"""Dismissing a halt, and reading what operators have done."""

from typing import Any

import msgspec
from litestar import Response, get, post
from msgspec import Struct

from ledgerfold.api.backend import HttpRequest, backend_of, json_response
from ledgerfold.api.dao.forms import LIMIT, address_parameter, text_parameter
from ledgerfold.api.dao.reads.paging import BEFORE_ID, limit_of
from ledgerfold.api.dao.users.access import operator_of
from ledgerfold.api.errors import ApiError
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import query_of
from ledgerfold.api.wire import timestamp
from ledgerfold.indexer.continuity import dismiss_halts
from ledgerfold.readmodel import audit

_ADMIN, _ACTION = address_parameter("admin"), text_parameter("action")


class ClearedHalt(Struct):
    contract_id: str
    last_ledger: int
    last_ledger_hash: None
    detail: str
    detected_at: str


class ReorgCleared(Struct):
    halt: ClearedHalt | None
    cleared: int


class Audit(Struct):
    id: int
    admin_address: str
    action: str
    ip_address: str | None
    payload: dict[str, Any]
    created_at: str


def _served(entry: audit.Entry) -> Audit:
    fields = entry._asdict()
    fields.update(created_at=timestamp(entry.created_at))
    return Audit(**fields)


@post("/api/admin/clear-reorg")
async def clear_reorg(request: HttpRequest) -> Response[bytes]:
    """A halt stops every DAO that is being indexed, so it concerns the admins of each."""
    operator, halt = await operator_of(request), None
    if operator.home is None:
        raise ApiError(403, "The signer's DAO is no longer being indexed.")
    async with backend_of(request).database.transaction() as connection:
        if halts := await dismiss_halts(connection):
            newest = max(halts, key=lambda each: each.detected_at)
            halt = ClearedHalt(operator.home, newest.ledger, None, newest.detail, timestamp(newest.detected_at))
            payload = msgspec.structs.asdict(halt) | {"cleared": len(halts)}
            await audit.write(connection, operator.actor, operator.home, "clear_reorg", payload)
    return json_response(ReorgCleared(halt, len(halts)))


@get("/api/admin/audit-log")
async def audit_log(request: HttpRequest) -> Response[bytes]:
    operator, query = await operator_of(request), query_of(request.scope)
    entries = await audit.newest(
        backend_of(request).database,
        operator.contracts,
        admin=_ADMIN.read(query),
        action=_ACTION.read(query),
        before=BEFORE_ID.read(query),
        limit=limit_of(query),
    )
    return json_response([_served(each) for each in entries])


HANDLERS = [clear_reorg, audit_log]
OPERATIONS = [
    Operation(
        "/api/admin/clear-reorg",
        "Dismiss a halt that was a false alarm",
        ReorgCleared,
        tag="operators",
        method="post",
        signed=True,
    ),
    Operation(
        "/api/admin/audit-log",
        "What was done for the signer's DAOs, newest first",
        list[Audit],
        (_ADMIN, _ACTION, BEFORE_ID, LIMIT),
        tag="operators",
        signed=True,
    ),
]
