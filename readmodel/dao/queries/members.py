"""Members, with the yield that they can claim."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct
from psycopg.sql import SQL, Composable

from ledgerfold.readmodel.dao.queries.reader import Context, Page, Reader, many, record
from ledgerfold.readmodel.dao.tables import Loan, Member, Name, Notification, YieldPool, YieldSnapshot

_EVERY_ID = Page(-1, 2**53, limit=2**53)


class Holder(Struct):
    member: Member
    pending_yield: dict[str, int]  # by asset, for each that has earned interest


class LoanTally(Struct):
    """Of one member's loans with one status, in one asset."""

    status: str
    asset: str
    count: int
    outstanding: int


class Standing(Struct):
    holders: list[Holder]  # one or none
    joined_at: datetime | None
    loans: list[Loan]
    tallies: list[LoanTally]
    unread: int


async def active_members(dao: Reader, before: tuple[int, str], limit: int) -> tuple[list[Holder], Context]:
    """In descending order of (joined_ledger, address)."""
    return await dao.read(list[Holder], _active_members, before, limit)


def _active_members(dao: Reader, before: tuple[int, str], limit: int) -> Composable:
    members = SQL(
        """{} and (active_since, address) < ({}, {})
           order by active_since desc, address desc limit {}"""
    ).format(dao.all(Member, along="active_since"), *before, limit)
    return many(_holders(dao, members))


async def member(dao: Reader, address: str) -> tuple[list[Holder], Context]:
    return await dao.read(list[Holder], _member, address)


def _member(dao: Reader, address: str) -> Composable:
    return many(_holders(dao, dao.all(Member, address=address)))


async def names(dao: Reader, addresses: Iterable[str]) -> dict[str, str]:
    """Of those that have registered one."""
    found, _ = await dao.read(list[Name], _names, " ".join(set(addresses)))
    return {each.address: each.name for each in found}


def _names(dao: Reader, addresses: str) -> Composable:
    name = dao.all(Name, address=SQL("wanted"))
    return many(SQL("select n.* from string_to_table({}, ' ') wanted, lateral ({} limit 1) n").format(addresses, name))


async def standing(dao: Reader, address: str, loans: Page) -> tuple[Standing, Context]:
    return await dao.read(Standing, _standing, address, loans)


def _standing(dao: Reader, address: str, loans: Page) -> Composable:
    row = dao.all(Member, address=address)
    joined_at = SQL(
        """(select closed_at from ({}) m, lateral (
                select closed_at from ledgerfold.log where position >= int8send(joined_ledger << 32)
                order by position limit 1) e)"""
    ).format(row)
    tallies = SQL("select status, asset, count(*), sum(outstanding) as outstanding from ({}) l group by 1, 2").format(
        dao.all(Loan, borrower=address)
    )
    # Not an anti-join, which stale statistics turn into a loop over all flags for each notification.
    unread = SQL(
        """(select count(*) from (select event_id, tx_hash from ({}) n
            except select event_id, tx_hash from ledgerfold.read_flags where address = {}) unread)"""
    ).format(dao.filtered(Notification, _EVERY_ID, address=address), address)
    return record(
        holders=many(_holders(dao, row)),
        joined_at=joined_at,
        loans=many(dao.filtered(Loan, loans, borrower=address)),
        tallies=many(tallies),
        unread=unread,
    )


def _holders(dao: Reader, members: Composable) -> Composable:
    snapshot = dao.all(YieldSnapshot, address=SQL("m.address"), asset=SQL("pool.asset"))
    return SQL(
        """select m as member, (
               select coalesce(json_object_agg(asset, case when m.exited then 0
                   else per_member - coalesce((select per_member from ({}) s), 0) end order by number), '{{}}')
               from ({}) pool
           ) as pending_yield from ({}) m"""
    ).format(snapshot, dao.all(YieldPool), members)
