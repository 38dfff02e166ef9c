"""Any read model's rows. The live build says what its tables are, so serving needs no projection's code."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from litestar import Response, get
from msgspec import Struct, defstruct

from ledgerfold.api import cells
from ledgerfold.api.backend import Backend, HttpRequest, backend_of, json_response, state_of
from ledgerfold.api.bodies import Kept
from ledgerfold.api.errors import ApiError
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import CONTRACT, DEFAULT_LIMIT, LIMIT, ORDER, Query, query_of
from ledgerfold.indexer.coverage import ALL, MARKETS, Coverage
from ledgerfold.readmodel.dao.tables import Notification
from ledgerfold.readmodel.deployments import deployments
from ledgerfold.readmodel.queries import Found, Selection, select
from ledgerfold.readmodel.state import State
from ledgerfold.readmodel.status import Gap, gaps_of, ledgers_of
from ledgerfold.readmodel.tables import Table

_ROOT = "/api/v1/models"
OWN_PARAMETERS = ("contract", "cursor", "limit", "order")


class Covered(Struct, rename="camel"):
    """The ledgers that these rows are a fold of."""

    contract_id: str
    from_ledger: int | None
    to_ledger: int | None
    quarantined: int
    gaps: list[Gap]


class Rows(NamedTuple):
    items: list[dict[str, Any]]
    covered: Covered


@get(_ROOT + "/{rest:path}", kept=Kept.UNTIL_REVISION)
async def models(request: HttpRequest) -> Response[bytes]:
    backend, query = backend_of(request), query_of(request.scope)
    projection, name, key = path_parts(request.scope["raw_path"], _ROOT)
    state = await state_of(request)
    table = table_of(backend, state, projection, name)
    items, covered = await read_rows(backend, state, projection, table, key, query)
    if key:
        return json_response({"item": items[0], "coverage": covered})
    next_cursor = cells.cursor_after(table, items[-1]) if items else None
    return json_response({"items": items, "nextCursor": next_cursor, "coverage": covered})


async def read_rows(
    backend: Backend, state: State, projection: str, table: Table, key: Sequence[str], query: Query
) -> Rows:
    """One page, or with a key its one row. The console reads through here too."""
    contract, limit, descending = CONTRACT.read(query), LIMIT.read(query) or DEFAULT_LIMIT, ORDER.read(query) == "desc"
    equal, after = _key(table, key) if key else _filters(table, query), cells.cursor_parameter(table).read(query)
    if after and any(equal.get(name, part) != part for name, part in after.items()):
        raise ApiError(400, "cursor must be a nextCursor that was given under the same filters.")
    contract = deployment_of(state.coverage, projection, contract)
    selection = Selection(contract, equal, 1) if key else Selection(contract, equal, limit, after, descending)
    build = state.build(projection)
    rows, checkpoint = await select(backend.reads, build, table, selection) if build else Found([], None)
    covered = Covered(
        contract,
        *ledgers_of(checkpoint.span if checkpoint and contract != MARKETS else None),
        checkpoint.quarantined if checkpoint else 0,
        gaps_of(state.coverage, contract),
    )
    if key and not rows:
        raise ApiError(404, f"{table.name} has no row with that key.", details={"coverage": covered})
    return Rows(cells.to_items(table, rows), covered)


def path_parts(raw_path: bytes, root: str) -> tuple[str, str, list[str]]:
    """Split before it is unquoted, because a key may hold a slash.

    Up to the table, a run of slashes is one, as it is to the router. After it, it holds an empty part of the key.
    """
    path = raw_path.decode(errors="surrogateescape").removesuffix("/")
    match re.split("/+", path, maxsplit=root.count("/") + 2)[root.count("/") + 1 :]:
        case [projection, rest]:
            projection, table, *key = (
                unquote(each, errors="surrogateescape") for each in (projection, *rest.split("/"))
            )
            return projection, table, key
    raise ApiError(
        404, f"There is no such route. A table is at {root}/{{projection}}/{{table}}.", code="ROUTE_NOT_FOUND"
    )


def known_tables(backend: Backend, state: State) -> dict[str, Sequence[Table]]:
    """By projection."""
    return {**backend.declared, **{build.projection: build.tables for build in state.builds if build.state == "live"}}


def is_private(backend: Backend, projection: str, table: Table) -> bool:
    """A member's summary is private too, but all else in it comes from tables that open routes serve."""
    return backend.settings.private_notifications and (projection, table.name) == ("dao", Notification.__table__.name)


def private_paths(backend: Backend) -> set[str]:
    """Those of `operations` that refuse everyone."""
    declared = backend.declared.items()
    private = {name: [table for table in tables if is_private(backend, name, table)] for name, tables in declared}
    return {each.path for each in operations(private)}


def table_of(backend: Backend, state: State, projection: str, name: str) -> Table:
    known = known_tables(backend, state)
    if projection not in known:
        raise ApiError(404, f"There is no such projection. There are: {', '.join(sorted(known)) or 'none'}.")
    tables = {table.name: table for table in known[projection]}
    if name not in tables:
        raise ApiError(404, f"{projection} has no such table. It has: {', '.join(sorted(tables))}.")
    if is_private(backend, projection, tables[name]):
        raise ApiError(403, "Notifications are private here. Their owner can sign a request to /api/notifications.")
    return tables[name]


def deployment_of(coverage: Coverage, projection: str, contract: str | None) -> str:
    bound = {watch.contract: watch for watch in deployments(coverage, projection)}
    if not bound:
        raise ApiError(404, f"No contract is watched with {projection}.")
    if contract is None:
        choices = [each for each, watch in bound.items() if watch.polled] or list(bound)
        if len(choices) > 1 or choices == [ALL]:
            raise ApiError(400, f"contract must be given, because {projection} folds more than one.")
        return choices[0]
    if contract not in bound and ALL not in bound:
        raise ApiError(404, f"That contract is not watched with {projection}.")
    return contract


def _key(table: Table, parts: Sequence[str]) -> dict[str, object]:
    if len(parts) != len(table.key):
        raise ApiError(400, f"The key of {table.name} must be given as {'/'.join(table.key)}.")
    pairs = zip(table.key, parts, strict=True)
    return {name: cells.column_parameter(table.column(name)).check(part) for name, part in pairs}


def _filters(table: Table, query: Query) -> dict[str, object]:
    equal = {}
    for column in table.columns:
        if column.name in query and column.name not in OWN_PARAMETERS:
            if column.name not in table.filters:
                raise ApiError(400, f"{column.name} is not indexed. Filter by: {', '.join(table.filters)}.")
            parameter = cells.column_parameter(column)
            equal[column.name] = parameter.check(parameter.text_in(query) or "")
    return equal


HANDLERS = [models]


def operations(declared: Mapping[str, Sequence[Table]]) -> Iterator[Operation]:
    for projection, tables in declared.items():
        for table in tables:
            path, title = f"{_ROOT}/{projection}/{table.name}", f"{projection}.{table.name}"
            row: Any = defstruct(title, [(column.name, cells.wire_type(column)) for column in table.columns])
            fields: list[Any] = [("items", list[row]), ("nextCursor", str | None), ("coverage", Covered)]
            filters = [cells.column_parameter(table.column(name)) for name in dict.fromkeys(table.filters)]
            yield Operation(
                path,
                f"Rows of {table.name}, in key order",
                defstruct(f"{title}.page", fields),
                (CONTRACT, *filters, ORDER, cells.cursor_parameter(table), LIMIT),
                tag=projection,
            )
            yield Operation(
                path + "".join(f"/{{{name}}}" for name in table.key),
                f"One row of {table.name}",
                defstruct(f"{title}.one", [("item", row), ("coverage", Covered)]),
                (CONTRACT, *(cells.column_parameter(table.column(name), "path") for name in table.key)),
                tag=projection,
            )
