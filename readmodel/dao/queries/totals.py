"""Sums that the fold keeps."""

from psycopg.sql import SQL, Composable

from ledgerfold.readmodel import Row
from ledgerfold.readmodel.dao.queries.reader import Context, Reader, many
from ledgerfold.readmodel.dao.tables import DailyLoanStats, Totals


async def totals(dao: Reader) -> tuple[list[Totals], Context]:
    return await dao.read(list[Totals], _by_asset, Totals)


async def days(dao: Reader) -> tuple[list[DailyLoanStats], Context]:
    """In every asset, and only those with loan activity."""
    return await dao.read(list[DailyLoanStats], _by_asset, DailyLoanStats)


def _by_asset(dao: Reader, row_type: type[Row]) -> Composable:
    return many(SQL("{} order by asset").format(dao.all(row_type)))
