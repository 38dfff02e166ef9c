"""Which part of a list is asked for. A cursor only filters, and `order` only sorts."""

import re
from dataclasses import replace
from typing import Any, TypeVar

from ledgerfold.api.backend import HttpRequest
from ledgerfold.api.caching import Cache
from ledgerfold.api.dao.forms import DEFAULT_LIMIT, LIMIT, number, number_parameter
from ledgerfold.api.dao.scope import CONTRACT
from ledgerfold.api.errors import ApiError
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import Parameter, Query, text_schema, where
from ledgerfold.indexer.coverage import Span
from ledgerfold.indexer.stellar import position
from ledgerfold.indexer.stellar.position import END, LAST_INDEX, LAST_LEDGER, ORIGIN, Position, end_of, just_before
from ledgerfold.readmodel.dao.queries.reader import Page

T = TypeVar("T")

HIGHEST_ID = 2**53
_WIDEST_RANGE = 10_000  # ledgers


def under_frontend(described: Operation, response: Any) -> Operation:
    """The same route, where its answer has the shape that ourdao-frontend expects."""
    return described._replace(path=f"/frontend{described.path}", response=response, tag="frontend")


def operation(path: str, summary: str, response: Any, *parameters: Parameter[Any]) -> Operation:
    return Operation(path, summary, response, (*parameters, CONTRACT), tag="dao")


def not_empty(parameter: Parameter[T]) -> Parameter[T]:
    return replace(parameter, refuses_empty=True)


def choice(name: str, *options: str) -> Parameter[str]:
    schema = {"type": "string", "enum": list(options)}
    return not_empty(Parameter(name, f"one of {', '.join(options)}", where(options.__contains__), schema))


def from_path(request: HttpRequest, parameter: Parameter[T]) -> T:
    return parameter.check(request.path_params[parameter.name])


def _ledger_or_event(text: str) -> Span:
    """The positions that a cursor names."""
    if not re.fullmatch(position.PATTERN, text):
        ledger = min(number(text), LAST_LEDGER)
        return Span(end_of(ledger - 1) if ledger else ORIGIN, end_of(ledger))
    event = min(f"{text[:20]}{min(int(text[20:]), LAST_INDEX):010}", END)
    return Span(ORIGIN if event == ORIGIN else just_before(event), event)


ID = number_parameter("id", "path")
ORDER = choice("order", "desc", "asc")
BEFORE_ID, AFTER_ID = (not_empty(number_parameter(name)) for name in ("before", "after"))
BY_ID = (LIMIT, ORDER, BEFORE_ID, AFTER_ID)

_LEDGER_OR_EVENT = text_schema("([0-9]+|[0-9]{19}-[0-9]{10})")
BEFORE, AFTER = (
    not_empty(Parameter(name, "a ledger or an event id", _ledger_or_event, _LEDGER_OR_EVENT))
    for name in ("before", "after")
)
FROM_LEDGER, TO_LEDGER = (not_empty(number_parameter(name)) for name in ("from_ledger", "to_ledger"))


def limit_of(query: Query) -> int:
    return LIMIT.read(query) or DEFAULT_LIMIT


def is_descending(query: Query) -> bool:
    return ORDER.read(query) != "asc"


def _cursors(query: Query, before: Parameter[T], after: Parameter[T]) -> tuple[T | None, T | None]:
    cursors = before.read(query), after.read(query)
    if None not in cursors:
        raise ApiError(400, "Give before or after, not both.")
    return cursors


def page_by_id(query: Query) -> Page:
    before, after = _cursors(query, BEFORE_ID, AFTER_ID)
    through = HIGHEST_ID if before is None else before - 1
    return Page(-1 if after is None else after, through, limit_of(query), is_descending(query))


def only(number: int) -> Page:
    return Page(number - 1, number, 1)


def the(found: list[T], noun: str) -> T:
    if not found:
        raise ApiError(404, f"There is no such {noun}.")
    return found[0]


def span_before(query: Query) -> Span:
    before = BEFORE.read(query)
    return Span(ORIGIN, before.after if before else END)


def ledgers_of(query: Query) -> tuple[int | None, int | None]:
    first, last = FROM_LEDGER.read(query), TO_LEDGER.read(query)
    if first is not None and last is not None and not 0 <= last - first <= _WIDEST_RANGE:
        raise ApiError(400, f"to_ledger must be from 0 to {_WIDEST_RANGE} ledgers after from_ledger.")
    return first, last


def span_of(query: Query) -> Span:
    """Between either cursor and the range of ledgers."""
    before, after = _cursors(query, BEFORE, AFTER)
    first, last = ledgers_of(query)
    start = end_of(min(first - 1, LAST_LEDGER)) if first else ORIGIN
    end = END if last is None else end_of(min(last, LAST_LEDGER))
    return Span(max(start, after.through) if after else start, min(end, before.after) if before else end)


def up_to(span: Span, known: Position) -> Span:
    return Span(span.after, min(span.through, known))


def cache_for(query: Query, span: Span, known: Position) -> Cache:
    """A page behind a cursor may be kept for long only if no event can still arrive in its range."""
    has_cursor = BEFORE.name in query or AFTER.name in query
    return Cache.HISTORICAL if has_cursor and span.through <= known != ORIGIN else Cache.LIVE
