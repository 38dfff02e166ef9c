"""Quarantined events: anyone may list them, and an operator may retry or close them."""

from dataclasses import replace
from typing import Annotated, Literal

import msgspec
from litestar import Response, get, post
from msgspec import Meta, Struct

from ledgerfold.api.backend import HttpRequest, backend_of, json_response
from ledgerfold.api.dao.forms import LIMIT, number, text_parameter
from ledgerfold.api.dao.reads.paging import BEFORE_ID, FROM_LEDGER, TO_LEDGER, from_path, ledgers_of, limit_of
from ledgerfold.api.dao.scope import is_frontend, scope_of
from ledgerfold.api.dao.users.access import operator_of
from ledgerfold.api.errors import ApiError
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import Parameter, Query, matching, query_of, text_schema, where
from ledgerfold.api.wire import timestamp
from ledgerfold.indexer.coverage import ALL
from ledgerfold.readmodel import audit, failures
from ledgerfold.readmodel.dao import failed, operators
from ledgerfold.readmodel.deployments import deployments
from ledgerfold.schema import counters

REPLAY_WAIT = 8.0  # seconds; ourdao-frontend gives up after 10
_KEY = "[0-9]+|[0-9]{19}-[0-9]{10}"


def _key(text: str) -> int | str:
    return matching(_KEY)(text) if "-" in text else number(text)


_ID = Parameter("id", "a failed event's id, or the event's own", _key, text_schema(f"({_KEY})"), "path")
_CONTRACT = text_parameter("contract")
_SYMBOL = replace(
    text_parameter("symbol"),
    expected="UTF-8 text that is not blank, with no NUL",
    parse=lambda text: text_parameter("symbol").parse(where(str.strip)(text)),
    refuses_empty=True,
)
_UNRESOLVED = Parameter(
    "unresolved", "true or false", matching("true|false"), {"type": "string", "enum": ["true", "false"]}
)


class Failed(Struct):
    id: int
    event_id: str
    contract_id: str
    symbol: str
    ledger: int
    error: failed.Category
    created_at: str
    resolved_at: str | None
    resolution: Literal["replayed", "orphaned", "resolved", "ignored"] | None


class Reevaluated(Struct, rename="camel"):
    event_id: str
    status: Literal["replayed", "already_resolved", "still_failing"]


class BatchResolution(Struct):
    ids: Annotated[list[Annotated[int, Meta(ge=1)]], Meta(min_length=1, max_length=500)]
    resolution: Literal["resolved", "ignored"]
    note: Annotated[str, Meta(pattern=r"^[^\u0000]*$")] | None = None


class BatchResolved(Struct):
    resolved: int


class QuarantineState(Struct):
    """A bad event is set aside the first time that it fails, so folding never escalates to one event at a time."""

    contract_id: str
    failures: int
    escalated: bool
    escalated_at: str | None


def _filter(query: Query) -> failed.Filter:
    first, last = ledgers_of(query)
    return failed.Filter(_CONTRACT.read(query), _SYMBOL.read(query), _UNRESOLVED.read(query) == "true", first, last)


def _served(record: failed.Record) -> Failed:
    return Failed(
        id=record.id,
        event_id=record.event_id,
        contract_id=record.contract,
        symbol=record.symbol or "",
        ledger=record.ledger,
        error=record.category,
        created_at=timestamp(record.created_at),
        resolved_at=timestamp(record.resolved_at) if record.resolved_at else None,
        resolution=record.resolution,
    )


@get("/api/admin/failed-events")
async def failed_events(request: HttpRequest) -> Response[bytes]:
    database, query = backend_of(request).database, query_of(request.scope)
    wanted, before, limit = _filter(query), BEFORE_ID.read(query), limit_of(query)
    if is_frontend(request) and not wanted.contract and (watch := (await scope_of(request)).watch):
        wanted = wanted._replace(contract=watch.contract)  # it shows one DAO, and resolves all that it is given
    response = json_response([_served(record) for record in await failed.newest(database, wanted, before, limit)])
    response.set_header("x-total-count", str(await failed.count(database, wanted)))
    return response


@post("/api/admin/failed-events/{id:str}/re-evaluate")
async def re_evaluate(request: HttpRequest) -> Response[bytes]:
    database, operator = backend_of(request).database, await operator_of(request)
    if not (record := await failed.find(database, from_path(request, _ID))):
        raise ApiError(404, "There is no such failed event.")
    _require_say(operator, [record.contract])
    if record.resolution:
        await counters.add(database, "replay_outcomes", {"already_resolved": 1})
        return json_response(Reevaluated(record.event_id, "already_resolved"))
    await operators.ask_for_replay(database, operator.actor, record)
    if not await failures.replayed_within(database, "dao", REPLAY_WAIT):
        raise ApiError(409, "The replay is asked for, and a worker has not finished it yet. Look again later.")
    match (await failed.find(database, record.id) or record).resolution:
        case None:
            return json_response(Reevaluated(record.event_id, "still_failing"), 422)
        case "replayed":
            return json_response(Reevaluated(record.event_id, "replayed"))
    return json_response(Reevaluated(record.event_id, "already_resolved"))


@post("/api/admin/failed-events/batch-resolve")
async def batch_resolve(request: HttpRequest) -> Response[bytes]:
    database, operator = backend_of(request).database, await operator_of(request)
    try:
        batch = msgspec.json.decode(await request.body(), type=BatchResolution)
    except (ValueError, RecursionError):
        raise ApiError(
            400, "The body must be JSON: ids (1 to 500), resolution (resolved or ignored) and any note, with no NUL."
        ) from None
    contracts = await failed.contracts_of(database, batch.ids)
    _require_say(operator, contracts)
    contracts = contracts or [operator.home or audit.NO_CONTRACT]
    closed = await operators.resolve(database, operator.actor, contracts, batch.ids, batch.resolution, batch.note)
    return json_response(BatchResolved(closed))


def _require_say(operator: operators.Operator, contracts: list[str]) -> None:
    if not all(map(operator.governs, contracts)):
        raise ApiError(403, "That event belongs to a DAO of which the signer is not an admin.")


@get("/api/admin/quarantine-state")
async def quarantine_state(request: HttpRequest) -> Response[bytes]:
    backend, wanted = backend_of(request), _CONTRACT.read(query_of(request.scope))
    watches = deployments((await backend.states.fresh()).coverage, "dao")
    counts = {each.contract: 0 for each in watches if each.contract != ALL}
    counts |= await failed.unresolved_by_contract(backend.database)
    return json_response(
        [QuarantineState(each, n, False, None) for each, n in counts.items() if wanted in (None, each)]
    )


HANDLERS = [failed_events, re_evaluate, batch_resolve, quarantine_state]
OPERATIONS = [
    Operation(
        "/api/admin/failed-events",
        "Events that were quarantined, newest first, resolved ones too. X-Total-Count counts all pages",
        list[Failed],
        (_UNRESOLVED, _SYMBOL, _CONTRACT, FROM_LEDGER, TO_LEDGER, BEFORE_ID, LIMIT),
        tag="operators",
    ),
    Operation(
        "/api/admin/failed-events/{id}/re-evaluate",
        "Rebuild from the log, and say whether this event folds now",
        Reevaluated,
        (_ID,),
        tag="operators",
        method="post",
        signed=True,
        others={422: Reevaluated},
    ),
    Operation(
        "/api/admin/failed-events/batch-resolve",
        "Close failed events without folding them",
        BatchResolved,
        tag="operators",
        method="post",
        body=BatchResolution,
        signed=True,
    ),
    Operation(
        "/api/admin/quarantine-state",
        "How many failed events of each DAO are unresolved",
        list[QuarantineState],
        (_CONTRACT,),
        tag="operators",
    ),
]
