"""The parts that every query of a DAO is put together from."""

from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct
from psycopg.sql import SQL, Composable, Identifier, Literal

from ledgerfold.indexer.coverage import Watch
from ledgerfold.indexer.stellar.position import ORIGIN, Position
from ledgerfold.readmodel import FailedCheck, Row
from ledgerfold.readmodel.builds import Build, Checkpoint, names
from ledgerfold.readmodel.columns import TYPES
from ledgerfold.readmodel.dao.tables import ONLY, State
from ledgerfold.schema.database import Database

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


class Facts(Struct, frozen=True):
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
    found: T
    state: State | None
    failed_checks: frozenset[str]


class Reader(NamedTuple):
    """One deployment in one build. Without either, every table reads as empty."""

    database: Database
    build: Build | None
    watch: Watch | None

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self.build.checkpoints.get(self.watch.contract) if self.build and self.watch else None

    @property
    def folded_through(self) -> Position:
        return self.checkpoint.span.through if self.checkpoint else ORIGIN

    async def read(self, shape: type[T], found: Composable) -> tuple[T, Facts]:
        """`found` is an expression of type JSON."""
        query = record(found=found, state=one(self.all(State)), failed_checks=many(self.all(FailedCheck), "name"))
        answer: Answer[T] = await self.database.document(
            Answer[shape],  # type: ignore[valid-type]
            SQL("select {}::text").format(query),
        )
        crossed_gap = bool(self.checkpoint and self.checkpoint.skipped)
        return answer.found, Facts(answer.state or State(ONLY), answer.failed_checks, crossed_gap)

    def all(self, row_type: type[Row], **equal: object) -> Composable:
        """A `select`, to which more conditions can be added with `and`. A value may be an SQL expression."""
        conditions = [SQL("{} = {}").format(Identifier(name), _value(value)) for name, value in equal.items()]
        table = row_type.__table__
        if self.build and self.watch:
            rows = SQL("select * from {} where deployment = {}").format(self.build.name_of(table), self.watch.id)
        else:
            nulls = (SQL("null::{} as {}").format(SQL(TYPES[c.type].sql), Identifier(c.name)) for c in table.columns)
            rows = SQL("select * from (select {}) nothing where false").format(SQL(", ").join(nulls))
        return SQL(" and ").join([rows, *conditions])

    def page(self, row_type: type[Row], page: Page, lead: Mapping[str, object], **equal: object) -> Composable:
        """Walks the index that begins with the columns of `lead`, and checks `equal` on what that gives.

        A build is read before it is analyzed, so no plan may rest on statistics. With "=" a lead column would drop out
        of the order, and another index could serve. The planner cannot see the limit, so it expects to stop early.
        """
        columns = (*lead, row_type.__table__.key[-1])
        after, through = (SQL(", ").join(map(_value, [*lead.values(), end])) for end in (page.after, page.through))
        return SQL("{0} and ({1}) > ({2}) and ({1}) <= ({3}) order by {4} limit (select {5})").format(
            self.all(row_type, **equal),
            names(columns),
            after,
            through,
            SQL(", ").join(SQL("{} {}").format(Identifier(name), page.direction) for name in columns),
            page.limit,
        )

    def filtered(self, row_type: type[Row], page: Page, **filters: object) -> Composable:
        """The first filter that is not None leads, so the most selective is named first."""
        given = [(name, value) for name, value in filters.items() if value is not None]
        return self.page(row_type, page, dict(given[:1]), **dict(given[1:]))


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
