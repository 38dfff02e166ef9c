"""Which events of the log belong in a timeline, in the admin log, or among those that may not decode."""

from msgspec import Struct
from psycopg.sql import SQL, Composable

from ledgerfold.indexer.stellar.position import Position
from ledgerfold.readmodel import Row
from ledgerfold.readmodel.dao.queries.reader import Page, Reader, many, merged, record
from ledgerfold.readmodel.dao.tables import (
    AdminLogEntry,
    Loan,
    LoanProposal,
    Subject,
    TimelinePart,
    TreasuryProposal,
    UndecodableEvent,
)


class Timeline(Struct):
    event_ids: list[Position]
    total: int


async def loan_timeline(dao: Reader, number: int, page: Page) -> Timeline:
    """Its proposal's entries and its own. Where there is no such loan, those of the proposal with that id."""
    found, _ = await dao.read(Timeline, _loan_timeline, number, page)
    return found


def _loan_timeline(dao: Reader, number: int, page: Page) -> Composable:
    proposal = SQL("coalesce((select proposal_id from ({}) l), {})").format(dao.all(Loan, id=number), number)
    return _timeline(dao, page, ("loan_proposal", LoanProposal, proposal), ("loan", Loan, number))


async def treasury_timeline(dao: Reader, number: int, page: Page) -> Timeline:
    found, _ = await dao.read(Timeline, _treasury_timeline, number, page)
    return found


def _treasury_timeline(dao: Reader, number: int, page: Page) -> Composable:
    return _timeline(dao, page, ("treasury_proposal", TreasuryProposal, number))


def _timeline(dao: Reader, page: Page, *subjects: tuple[Subject, type[Row], object]) -> Composable:
    parts = SQL(" union all ").join(
        SQL("select timeline from ({}) part").format(rows)
        for subject, row_type, number in subjects
        for rows in (dao.all(TimelinePart, subject=subject, id=number), dao.all(row_type, id=number))
    )
    wanted = SQL("select * from entries where event_id > {} and event_id <= {} order by event_id {} limit {}").format(
        page.after, page.through, page.direction, page.limit
    )
    return SQL(
        """(with entries as (select string_to_table(rtrim(timeline), ' ') as event_id from ({}) parts)
            select {} from entries)"""
    ).format(parts, record(event_ids=many(wanted, "event_id"), total=SQL("count(*)")))


async def admin_log(dao: Reader, page: Page, symbol: str | None) -> list[Position]:
    found, _ = await dao.read(list[Position], _admin_log, page, symbol)
    return found


def _admin_log(dao: Reader, page: Page, symbol: str | None) -> Composable:
    return many(dao.filtered(AdminLogEntry, page, symbol=symbol), "event_id")


async def unfolded(dao: Reader, page: Page) -> list[Position]:
    """Every event that does not decode, and those that were quarantined for another reason."""
    if not (dao.build and dao.watch):
        return []
    found, _ = await dao.read(list[Position], _unfolded, dao.build.id, dao.watch.contract, page)
    return found


def _unfolded(dao: Reader, build: int, contract: str, page: Page) -> Composable:
    quarantined = SQL(
        """select event_id from ledgerfold.quarantine where (build, contract) = ({}, {})
           and event_id > {} and event_id <= {} order by event_id {} limit {}"""
    ).format(build, contract, page.after, page.through, page.direction, page.limit)
    unknown = SQL("select event_id from ({}) u").format(dao.filtered(UndecodableEvent, page))
    return many(merged([quarantined, unknown], "event_id", page), "event_id")
