"""Requests that differ only in their values share a statement, which is composed once and planned once for them all.

That costs Postgres about as little as a prepared statement would, and works through a pooler.
"""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

import msgspec
from psycopg.sql import SQL, Composable

from ledgerfold.readmodel.queries import along_indexes
from ledgerfold.readmodel.sharing import Batches
from ledgerfold.schema.database import Database

Values: TypeAlias = dict[str, int | str]

_TYPES = {int: "bigint", str: "text"}
_MOST_STATEMENTS = 1000
_MOST_SHARING = 16  # few enough that Postgres reads one batch while Python renders the last
_HOLE = "<asked>"


class _Slot(SQL):
    """Stands in a query for a value that each request brings."""

    __hash__ = object.__hash__

    def __init__(self, name: str) -> None:
        super().__init__(f"asked.{name}")
        self.name = name


@cache
def _slot(number: int, sql_type: str) -> _Slot:
    return _Slot(f"{sql_type}_{number}")


def set_apart(argument: Any, values: Values) -> Any:
    """Moves each number and text to `values`, and leaves a slot. What remains decides the form of the statement."""
    kind = type(argument)
    if kind in _TYPES:
        slot = _slot(len(values), _TYPES[kind])
        values[slot.name] = argument
        return slot
    if isinstance(argument, tuple):
        return tuple.__new__(kind, [set_apart(each, values) for each in argument])
    return argument


def for_each_request(found: Composable, values: Values) -> Composable:
    """A JSON array, of `found` with each request's values in its slots."""
    columns = ", ".join(f"{name} {_TYPES[type(value)]}" for name, value in values.items()) or "nothing int"
    return SQL("to_json(array(select {} from json_to_recordset({}) asked ({})))").format(
        found, SQL(_HOLE), SQL(columns)
    )


class _SharedError(Exception):
    """Of a statement for several requests, of which any one may be to blame."""


class Statement:
    def __init__(self, read: Callable[[list[Values]], Awaitable[Sequence[Any]]]) -> None:
        self._read, self._batches = read, Batches(self._read_together, _MOST_SHARING)

    async def ask(self, values: Values) -> Any:
        with suppress(_SharedError):
            return await self._batches.ask(values)
        return (await self._read([values]))[0]

    async def _read_together(self, asked: list[Values]) -> Sequence[Any]:
        try:
            return await self._read(asked)
        except Exception as error:
            if len(asked) > 1:
                raise _SharedError from error
            raise


class Statements:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: dict[Hashable, Statement] = {}

    def find(self, form: Hashable) -> Statement | None:
        return self._known.get(form)

    def add(self, form: Hashable, query: Composable, answers: Callable[[str], Sequence[Any]]) -> Statement:
        """`query` holds one `for_each_request` and gives one text, from which `answers` takes each request's."""
        composed = SQL(query.as_string().replace("%", "%%").replace(_HOLE, "%(asked)s"))

        async def read(asked: list[Values]) -> Sequence[Any]:
            [(text,)] = await self.fetch(composed, msgspec.json.encode(asked).decode())
            return answers(text)

        if len(self._known) >= _MOST_STATEMENTS:  # most are then of retired builds
            self._known.clear()
        self._known[form] = statement = Statement(read)
        return statement

    async def fetch(self, query: Composable, asked: str) -> list[tuple[Any, ...]]:
        """The values stay apart from the query's text, which a trace shows."""
        return await along_indexes(self._database, query, {"asked": asked})
