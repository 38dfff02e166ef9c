"""Tables that are served row for row."""

from collections.abc import Sequence
from typing import TypeVar

from ledgerfold.readmodel import Row
from ledgerfold.readmodel.dao.queries.reader import Facts, Page, Reader, many, merged

R = TypeVar("R", bound=Row)


async def rows(dao: Reader, row_type: type[R], page: Page, **filters: object) -> tuple[list[R], Facts]:
    """Filters come most selective first. One that is None is left out."""
    return await dao.read(list[row_type], many(dao.filtered(row_type, page, **filters)))  # type: ignore[valid-type]


async def with_status(dao: Reader, row_type: type[R], page: Page, statuses: Sequence[str]) -> tuple[list[R], Facts]:
    """With any of these, or with any at all if none is given."""
    pages = [dao.filtered(row_type, page, status=status) for status in statuses] or [dao.filtered(row_type, page)]
    return await dao.read(list[row_type], many(merged(pages, "id", page)))  # type: ignore[valid-type]
