"""Loans."""

from typing import Literal

from litestar import Response, get
from msgspec import Struct

from ledgerfold.api.backend import HttpRequest, json_response
from ledgerfold.api.bodies import Kept
from ledgerfold.api.caching import Cache
from ledgerfold.api.dao.forms import address_parameter
from ledgerfold.api.dao.reads.paging import (
    BY_ID,
    ID,
    choice,
    from_path,
    only,
    operation,
    page_by_id,
    the,
    under_frontend,
)
from ledgerfold.api.dao.scope import is_frontend, reader_of
from ledgerfold.api.parameters import query_of
from ledgerfold.api.wire import Amount, Time, timestamp
from ledgerfold.readmodel.dao import tables
from ledgerfold.readmodel.dao.queries import lists

WHOLE_BPS = 10_000

_BORROWER, _STATUS = address_parameter("borrower"), choice("status", "active", "repaid", "defaulted")


class Loan(Struct):
    id: int
    proposal_id: int
    borrower: str
    status: Literal["active", "repaid", "defaulted"]
    asset: str | None
    amount: Amount
    outstanding: Amount
    total_repayment: Amount
    total_is: Literal["exact", "provisional", "inexact"]
    interest_charge: Amount
    late_penalty: Amount
    repaid_amount: Amount
    repayment_progress_bps: int
    due_time: Time | None
    due_time_is: Literal["published", "from_setting"] | None
    approved_ledger: int
    repaid_ledger: int | None
    defaulted_ledger: int | None
    updated_at: Time


class FrontendLoan(Loan):
    """`due_time` is in Unix seconds."""

    due_time: int | None  # type: ignore[assignment]


def loans_for(request: HttpRequest, rows: list[tables.Loan]) -> list[Loan]:
    frontend = is_frontend(request)
    return [_loan(row, frontend) for row in rows]


def _loan(row: tables.Loan, frontend: bool) -> Loan:
    total, repaid = row.total_repayment, row.total_repayment - row.outstanding
    due_time = row.due_time and (int(row.due_time.timestamp()) if frontend else timestamp(row.due_time))
    # Spelled out, because `shown` is slower, and a list of loans is what is read most.
    return Loan(
        id=row.id,
        proposal_id=row.proposal_id,
        borrower=row.borrower,
        status=row.status,
        asset=row.asset or None,
        amount=str(row.amount),
        outstanding=str(row.outstanding),
        total_repayment=str(total),
        total_is=row.total_is,
        interest_charge=str(total - row.amount),
        late_penalty=str(row.late_penalty),
        repaid_amount=str(repaid),
        repayment_progress_bps=min(max(repaid * WHOLE_BPS // total, 0), WHOLE_BPS) if total else 0,
        due_time=due_time,  # type: ignore[arg-type]
        due_time_is=("published" if row.due_time_published else "from_setting") if row.due_time else None,
        approved_ledger=row.approved_ledger,
        repaid_ledger=row.repaid_ledger,
        defaulted_ledger=row.defaulted_ledger,
        updated_at=timestamp(row.updated_at),
    )


@get("/api/loans", kept=Kept.UNTIL_REVISION)
async def loans(request: HttpRequest) -> Response[bytes]:
    query = query_of(request.scope)
    page, borrower, status = page_by_id(query), _BORROWER.read(query), _STATUS.read(query)
    rows, _ = await lists.rows(await reader_of(request), tables.Loan, page, borrower=borrower, status=status)
    return json_response(loans_for(request, rows), cache=Cache.LIVE)


@get("/api/loans/{id:str}", kept=Kept.UNTIL_REVISION)
async def loan(request: HttpRequest) -> Response[bytes]:
    page = only(from_path(request, ID))
    rows, _ = await lists.rows(await reader_of(request), tables.Loan, page)
    return json_response(the(loans_for(request, rows), "loan"), cache=Cache.LIVE)


HANDLERS = [loans, loan]
_LIST = operation("/api/loans", "Loans, newest first", list[Loan], _BORROWER, _STATUS, *BY_ID)
_ONE = operation("/api/loans/{id}", "One loan", Loan, ID)
OPERATIONS = [_LIST, _ONE, under_frontend(_LIST, list[FrontendLoan]), under_frontend(_ONE, FrontendLoan)]
