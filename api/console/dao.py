"""A DAO at a glance, and the life of one loan."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from itertools import accumulate

from litestar import Response, get

from ledgerfold.api.backend import HttpRequest, backend_of
from ledgerfold.api.console.pages import render
from ledgerfold.api.dao.reads import members, proposals, stats
from ledgerfold.api.dao.reads.entries import entry_of
from ledgerfold.api.dao.reads.loans import loans_for
from ledgerfold.api.dao.reads.paging import AFTER, BEFORE_ID, HIGHEST_ID, ID, from_path, only, the
from ledgerfold.api.dao.scope import CONTRACT, reader_of, scope_of
from ledgerfold.api.errors import ApiError
from ledgerfold.api.parameters import query_of
from ledgerfold.indexer.stellar.position import END, ORIGIN
from ledgerfold.indexer.stellar.values import unescape
from ledgerfold.readmodel.dao import tables
from ledgerfold.readmodel.dao.queries import events, lists
from ledgerfold.readmodel.dao.queries import members as member_queries
from ledgerfold.readmodel.dao.queries.reader import Page, Reader
from ledgerfold.readmodel.deployments import deployments

PROPOSALS, LOANS, MEMBERS, ENTRIES = 5, 10, 12, 100  # on a page. Proposals are counted by kind and status

_MEMBERS_BEFORE = replace(members.BEFORE, name="member")
_OPEN = "pending", "approved_pending_disbursement"
_SERIES = (
    ("Lent", "principal_lent", "area", "accent"),
    ("Repaid", "principal_repaid", "line", "info"),
    ("Defaulted", "value_defaulted", "line", "bad"),
)


@get("/dao")
async def overview(request: HttpRequest) -> Response[str]:
    query, scope = query_of(request.scope), await scope_of(request)
    contracts = [each.contract for each in deployments(scope.state.coverage, "dao")]
    if not contracts:
        return render(request, "dao/absent.html")
    if not scope.watch:
        raise ApiError(404, "No DAO with this contract id is indexed here.")
    dao, before = await reader_of(request), BEFORE_ID.read(query)
    newest_loans = Page(-1, HIGHEST_ID if before is None else before - 1, LOANS + 1)
    first_member = _MEMBERS_BEFORE.read(query) or (HIGHEST_ID, "")
    totals, days, (open_proposals, crowded), (loans, _), (holders, facts) = await asyncio.gather(
        stats.stats_of(request),
        stats.days_of(request),
        _open_proposals(request),
        lists.rows(dao, tables.Loan, newest_loans),
        member_queries.active_members(dao, first_member, MEMBERS + 1),
    )
    named = [*(each.borrower for each in loans), *(_recipient(each) for _, each in open_proposals)]
    return render(
        request,
        "dao/overview.html",
        contract=scope.watch.contract,
        contracts=contracts,
        stats=totals,
        days=days,
        chart=_running_totals(days) if days else None,
        proposals=[(kind, each, _recipient(each)) for kind, each in open_proposals],
        crowded=crowded,
        loans=loans_for(request, loans[:LOANS]),
        more_loans=len(loans) > LOANS,
        members=[members.member_of(holder, facts) for holder in holders[:MEMBERS]],
        more_members=len(holders) > MEMBERS,
        names=await _names(dao, named),
    )


@get("/dao/loans/{id:str}")
async def loan(request: HttpRequest) -> Response[str]:
    number, after = from_path(request, ID), AFTER.read(query_of(request.scope))
    dao = await reader_of(request)
    if not dao.watch and not CONTRACT.read(query_of(request.scope)):
        return render(request, "dao/absent.html")
    (rows, facts), timeline = await asyncio.gather(
        lists.rows(dao, tables.Loan, only(number)),
        events.loan_timeline(dao, number, Page(after.through if after else ORIGIN, END, ENTRIES + 1, descending=False)),
    )
    found = the(loans_for(request, rows), "loan")
    entries = list(map(entry_of, await backend_of(request).feed.at(timeline.event_ids[:ENTRIES])))
    return render(
        request,
        "dao/loan.html",
        contract=dao.watch and dao.watch.contract,
        loan=found,
        is_whole=facts.is_whole,
        repayment_field=facts.state.repayment_field,
        entries=entries,
        more=len(timeline.event_ids) > ENTRIES,
        total=timeline.total,
        names=await _names(dao, [found.borrower, *(str(each.fields.get("voter")) for each in entries)]),
    )


async def _open_proposals(request: HttpRequest) -> tuple[list[tuple[str, proposals.Proposal]], list[tuple[str, str]]]:
    """The newest, each with its kind; and the kinds and statuses that have more."""
    wanted = [(kind, status) for status in _OPEN for kind in proposals.KINDS]
    newest = Page(-1, HIGHEST_ID, PROPOSALS + 1)
    pages = await asyncio.gather(*(kind.read(request, newest, status) for kind, status in wanted))
    found = list(zip(wanted, pages, strict=True))
    return (
        [(kind.name, each) for (kind, _), page in found for each in page[:PROPOSALS]],
        [(kind.name, status) for (kind, status), page in found if len(page) > PROPOSALS],
    )


def _recipient(proposal: proposals.Proposal) -> str:
    if isinstance(proposal, proposals.LoanProposal):
        return proposal.borrower
    assert isinstance(proposal, proposals.TreasuryProposal)
    return proposal.destination


async def _names(dao: Reader, addresses: Iterable[str]) -> dict[str, str]:
    return {address: unescape(name) for address, name in (await member_queries.names(dao, addresses)).items()}


def _running_totals(days: Sequence[stats.Day]) -> dict[str, object]:
    """From nothing at the start of the first day, to the end of each. Today ends now."""
    starts, now = [datetime.combine(day.date, time(), UTC) for day in days], datetime.now(UTC)
    ends = [now if start.date() == now.date() else start + timedelta(days=1) for start in starts]
    return {
        "x": [int(each.timestamp()) for each in (starts[0], *ends)],
        "min": 0,
        "series": [
            {
                "label": label,
                "kind": kind,
                "tone": tone,
                "values": list(accumulate((float(getattr(day, field)) for day in days), initial=0)),
            }
            for label, field, kind, tone in _SERIES
        ],
    }


HANDLERS = [overview, loan]
