"""Any read model: its tables, their rows, and the events behind a row."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from litestar import Response, get

from ledgerfold.api import cells
from ledgerfold.api.backend import HttpRequest, backend_of, state_of
from ledgerfold.api.console.events import line_of
from ledgerfold.api.console.filters import NOTHING, short
from ledgerfold.api.console.listings import asked, link, sized
from ledgerfold.api.console.pages import render, url
from ledgerfold.api.console.values import Allowance, Value, addresses_in
from ledgerfold.api.errors import ApiError
from ledgerfold.api.parameters import Query, query_of
from ledgerfold.api.routes.models import OWN_PARAMETERS, is_private, known_tables, path_parts, read_rows, table_of
from ledgerfold.indexer.coverage import ALL, MARKETS
from ledgerfold.readmodel.columns import Column
from ledgerfold.readmodel.deployments import deployments
from ledgerfold.readmodel.state import State
from ledgerfold.readmodel.tables import Table

_ROOT, _API = "/models", "/api/v1"
_TRACE = ("first_event", "last_event")
_KEY = "_key"  # for a key that cannot stand in a path. No column has such a name
_NOT_SEGMENTS = {"", ".", ".."}


class Subject(NamedTuple):
    """A table, as a request names it."""

    projection: str
    table: Table
    contracts: list[str]  # those to choose from; none if any may be named, or if it folds observations

    @property
    def path(self) -> str:
        return url(_ROOT, self.projection, self.table.name)

    @property
    def choices(self) -> list[tuple[str, str]]:
        return [(each, short(each, 4)) for each in self.contracts]

    @property
    def columns(self) -> list[Column]:
        """The key comes first."""
        rest = [column for column in self.table.columns if column.name not in (*self.table.key, *_TRACE)]
        return [*map(self.table.column, self.table.key), *rest]

    def row_url(self, item: Mapping[str, Any], scope: Query) -> str:
        key = [cells.in_url(item[name]) for name in self.table.key]
        return link(self.path, {**scope, _KEY: key}) if _NOT_SEGMENTS & {*key} else link(url(self.path, *key), scope)

    def values(self, item: Mapping[str, Any], allowance: Allowance) -> list[Value]:
        # Plain cells are always shown, so they leave the allowance to the nested ones.
        allowance.values += len(item)
        return [_value(column, item[column.name], allowance) for column in self.columns]


def _value(column: Column, cell: Any, allowance: Allowance) -> Value:
    if cell is None:
        return Value("word", NOTHING)
    if column.type == "number":  # an id, a ledger or a count
        return Value("number", str(cell))
    return allowance.of(int(cell) if column.type == "integer" else cell)


def _contracts(state: State, projection: str) -> list[str]:
    """Those that are still polled come first."""
    return [each.contract for each in sorted(deployments(state.coverage, projection), key=lambda each: not each.polled)]


@get(_ROOT)
async def index(request: HttpRequest) -> Response[str]:
    backend, state = backend_of(request), await state_of(request)
    projections = [
        {
            "name": name,
            "tables": [table for table in tables if not is_private(backend, name, table)],
            "contracts": _contracts(state, name),
        }
        for name, tables in sorted(known_tables(backend, state).items())
    ]
    return render(request, "models.html", projections=projections)


@get(_ROOT + "/{rest:path}")
async def model(request: HttpRequest) -> Response[str]:
    projection, name, key = path_parts(request.scope["raw_path"], _ROOT)
    state = await state_of(request)
    table, contracts = table_of(backend_of(request), state, projection, name), _contracts(state, projection)
    named = [each for each in contracts if each not in (ALL, MARKETS)]
    subject = Subject(projection, table, [] if ALL in contracts else named)
    given = asked(request, [*OWN_PARAMETERS, *(column.name for column in table.columns)])
    if len(contracts) > 1 and named:  # the API would ask which
        given = {"contract": named[:1], **given}
    if key := key or query_of(request.scope).get(_KEY, []):
        return await _row(request, state, subject, key, _scope(given))
    if not contracts or (contracts == [ALL] and "contract" not in given):
        return render(request, "rows.html", subject=subject, lacks="contract" if contracts else "watch")
    return await _rows(request, state, subject, given)


def _scope(given: Query) -> Query:
    return {name: texts for name, texts in given.items() if name == "contract"}


async def _rows(request: HttpRequest, state: State, subject: Subject, given: Query) -> Response[str]:
    try:
        query, limit = sized(given)
        items, covered = await read_rows(backend_of(request), state, subject.projection, subject.table, (), query)
    except ApiError as refusal:
        return render(request, "rows.html", refusal.status, subject=subject, refusal=str(refusal))
    scope, full = _scope(given), len(items) == limit
    return render(
        request,
        "rows.html",
        subject=subject,
        rows=[(subject.row_url(item, scope), subject.values(item, Allowance.in_list())) for item in items],
        covered=covered,
        built=state.build(subject.projection) is not None,
        filtered=bool(given.keys() & subject.table.filters),
        next=link(subject.path, given, cursor=cells.cursor_after(subject.table, items[-1])) if full else None,
        first=link(subject.path, given, cursor=None) if "cursor" in given else None,
        api=link(_API + subject.path, query),
    )


async def _row(request: HttpRequest, state: State, subject: Subject, key: Sequence[str], scope: Query) -> Response[str]:
    backend, table = backend_of(request), subject.table
    [item], covered = await read_rows(backend, state, subject.projection, table, key, scope)
    values = subject.values(item, Allowance.on_own_page())
    # An observation's position looks like an event's id, and is none.
    ids = [] if covered.contract_id == MARKETS else list(dict.fromkeys(filter(None, map(item.get, _TRACE))))
    nearest = link(subject.path, {**scope, table.key[0]: [key[0]]})
    return render(
        request,
        "row.html",
        subject=subject,
        key=key,
        item=item,
        cells=list(zip(subject.columns, values, strict=True)),
        lines=[line_of(event) for event in await backend.feed.at(ids)],
        addresses=list(dict.fromkeys(address for value in values for address in addresses_in(value))),
        covered=covered,
        back=link(subject.path, scope),
        api=_API + (nearest if _NOT_SEGMENTS & {*key} else subject.row_url(item, scope)),
    )


HANDLERS = [index, model]
