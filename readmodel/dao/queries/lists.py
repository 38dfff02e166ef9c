"""Tables that are served row for row."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from psycopg.sql import Composable

from ledgerfold.readmodel import Row
from ledgerfold.readmodel.dao.queries.reader import Context, Page, Reader, many, merged

R = TypeVar("R", bound=Row)


async def rows(dao: Reader, row_type: type[R], page: Page, **filters: object) -> tuple[list[R], Context]:
    """Filters come most selective first. One that is None is left out."""
    return await dao.read(list[row_type], _rows(*filters), row_type, page, *filters.values())  # type: ignore[valid-type]


@cache
def _rows(*columns: str) -> Callable[..., Composable]:
    """Cached, because a statement is known by the identity of the function that composes it."""
    return lambda dao, row_type, page, *values: many(
        dao.filtered(row_type, page, **dict(zip(columns, values, strict=True)))
    )


async def with_status(dao: Reader, row_type: type[R], page: Page, statuses: Sequence[str]) -> tuple[list[R], Context]:
    """With any of these, or with any at all if none is given."""
    return await dao.read(list[row_type], _with_status, row_type, page, *statuses)  # type: ignore[valid-type]


def _with_status(dao: Reader, row_type: type[Row], page: Page, *statuses: str) -> Composable:
    pages = [dao.filtered(row_type, page, status=status) for status in statuses] or [dao.filtered(row_type, page)]
    return many(merged(pages, "id", page))
