"""The parts that every query of a DAO is put together from."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from psycopg.sql import SQL, Composable, Identifier, Literal

from ledgerfold.indexer.coverage import Watch
from ledgerfold.indexer.stellar.position import ORIGIN, Position
from ledgerfold.readmodel import FailedCheck, Row, indexes
from ledgerfold.readmodel.builds import Build
from ledgerfold.readmodel.columns import TYPES
from ledgerfold.readmodel.dao.queries.statements import Statements, Values, for_each_request, set_apart
from ledgerfold.readmodel.dao.tables import ONLY, State
from ledgerfold.readmodel.deployments import Checkpoint

T = TypeVar("T")


class Page(NamedTuple):
    """The first rows whose id, or event id, is in (after, through]."""

    after: int | str
    through: int | str
    limit: int
    descending: bool = True

    @property
    def direction(self) -> SQL:
        return SQL("desc" if self.descending else "asc")


class Context(Struct, frozen=True):
    """What a row of any table is read against."""

    state: State
    failed_checks: frozenset[str]
    crossed_gap: bool

    @property
    def is_whole(self) -> bool:
        """Whether every event since the contract's first has been seen."""
        return self.state.saw_init and not self.crossed_gap

    def is_exact(self, check: str) -> bool:
        """Whether what this check covers can be trusted."""
        return self.is_whole and check not in self.failed_checks

    @property
    def base_assets(self) -> set[str]:
        """The base token is stored as "" until an event has named it."""
        return {"", self.state.base_token}


class Answer(Struct, Generic[T]):
    found: list[T]  # for each request
    state: State | None
    failed_checks: frozenset[str]


class Reader(NamedTuple):
    """One deployment in one build. Without either, every table reads as empty."""

    statements: Statements
    build: Build | None
    watch: Watch | None

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self.build.checkpoints.get(self.watch.contract) if self.build and self.watch else None

    @property
    def folded_through(self) -> Position:
        return self.checkpoint.span.through if self.checkpoint else ORIGIN

    async def read(self, shape: type[T], compose: Callable[..., Composable], *arguments: object) -> tuple[T, Context]:
        """`compose(self, *arguments)` is an expression of type JSON.

        It is called once for all requests, with a slot in place of each number and text, so it must only pass those on.
        """
        values: Values = {}
        slotted = set_apart(arguments, values)
        form = (self.build and self.build.id, self.watch and self.watch.id, compose, slotted)
        statement = self.statements.find(form) or self.statements.add(
            form, self._with_context(for_each_request(compose(self, *slotted), values)), _answers(shape)
        )
        found, answer = await statement.ask(values)
        crossed_gap = bool((checkpoint := self.checkpoint) and checkpoint.skipped)
        return found, Context(answer.state or State(ONLY), answer.failed_checks, crossed_gap)

    def _with_context(self, found: Composable) -> Composable:
        parts = record(found=found, state=one(self.all(State)), failed_checks=many(self.all(FailedCheck), "name"))
        return SQL("select {}::text").format(parts)

    def _table(self, row_type: type[Row]) -> Composable:
        if self.build:
            return self.build.name_of(row_type.__table__)
        nulls = [
            SQL("null::{} as {}").format(SQL(TYPES[column.type].sql), Identifier(column.name))
            for column in row_type.__table__.columns
        ]
        return SQL("(select 0 as deployment, {} limit 0) nothing").format(SQL(", ").join(nulls))

    def all(self, row_type: type[Row], along: str | None = None, **equal: object) -> Composable:
        """A `select`, to which more conditions can be added with `and`. A value may be an SQL expression."""
        deployment, values = Literal(self.watch.id if self.watch else 0), {k: _value(v) for k, v in equal.items()}
        conditions = indexes.matching(row_type.__table__, deployment, values, along)
        return SQL("select * from {} where {}").format(self._table(row_type), conditions)

    def filtered(self, row_type: type[Row], page: Page, **filters: object) -> Composable:
        """The first filter that is not None picks the index, so the most selective is named first."""
        rows = self.all(row_type, None, **{name: value for name, value in filters.items() if value is not None})
        return SQL("{rows} and {key} > {after} and {key} <= {through} order by {key} {direction} limit {limit}").format(
            rows=rows, key=Identifier(row_type.__table__.key[-1]), direction=page.direction, **page._asdict()
        )


def _answers(shape: Any) -> Callable[[str], list[tuple[Any, Answer[Any]]]]:
    decode = msgspec.json.Decoder(Answer[shape]).decode

    def answers(text: str) -> list[tuple[Any, Answer[Any]]]:
        answer = decode(text)
        return [(found, answer) for found in answer.found]

    return answers


def merged(pages: list[Composable], column: str, page: Page) -> Composable:
    return SQL("select * from (({})) pages order by {} {} limit {}").format(
        SQL(") union all (").join(pages), Identifier(column), page.direction, page.limit
    )


def one(rows: Composable) -> Composable:
    return SQL("(select to_json(r) from ({}) r)").format(rows)


def many(rows: Composable, column: str = "r") -> Composable:
    """A JSON array of the rows, or of one of their columns, in their order."""
    return SQL("to_json(array(select {} from ({}) r))").format(Identifier(column), rows)


def record(**parts: Composable) -> Composable:
    return SQL("json_build_object({})").format(SQL(", ").join(SQL("{}, {}").format(*each) for each in parts.items()))


def _value(value: object) -> Composable:
    return value if isinstance(value, Composable) else Literal(value)
