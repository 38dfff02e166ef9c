"""Loan proposals and treasury proposals."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from litestar import Response, get
from litestar.handlers import HTTPRouteHandler
from msgspec import Struct

from ledgerfold.api.backend import HttpRequest, json_response
from ledgerfold.api.bodies import Kept
from ledgerfold.api.caching import Cache
from ledgerfold.api.dao.reads.paging import BY_ID, ID, choice, from_path, only, operation, page_by_id, the
from ledgerfold.api.dao.scope import reader_of
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import query_of
from ledgerfold.api.wire import Amount, Time, shown
from ledgerfold.readmodel.dao import tables
from ledgerfold.readmodel.dao.queries import lists
from ledgerfold.readmodel.dao.queries.reader import Page


class Proposal(Struct):
    id: int
    amount: Amount
    asset: str | None
    outcome: tables.ProposalStatus
    maybe_cancelled: bool
    votes_for: Amount
    votes_against: Amount
    voter_count: int
    tallies_weighted: bool
    created_ledger: int
    updated_at: Time


class LoanProposal(Proposal):
    status: Literal["pending", "approved_pending_disbursement", "approved", "rejected", "cancelled"]
    borrower: str
    total_repayment: Amount


class TreasuryProposal(Proposal):
    status: Literal["pending", "approved_pending_disbursement", "executed", "rejected"]
    destination: str
    private: bool
    executed_ledger: int | None


class _Kind(NamedTuple):
    name: str
    row_type: type[tables.Proposal]
    shape: type[Proposal]
    outcomes: Mapping[str, tuple[str, ...]]  # that each status stands for

    async def read(self, request: HttpRequest, page: Page, status: str | None = None) -> list[Proposal]:
        wanted = self.outcomes[status] if status else ()
        rows, context = await lists.with_status(await reader_of(request), self.row_type, page, wanted)
        status_of = {outcome: status for status, outcomes in self.outcomes.items() for outcome in outcomes}
        return [
            shown(
                self.shape,
                row,
                status=status_of[row.status],
                outcome=row.status,
                asset=row.asset or None,
                tallies_weighted=context.is_exact("tallies"),
            )
            for row in rows
        ]


def _same(*statuses: str) -> dict[str, tuple[str, ...]]:
    return {status: (status,) for status in statuses}


_OPEN = _same("pending", "approved_pending_disbursement")
KINDS = (
    _Kind(
        "loan",
        tables.LoanProposal,
        LoanProposal,
        _OPEN | _same("approved", "cancelled") | {"rejected": ("rejected", "expired")},
    ),
    _Kind(
        "treasury",
        tables.TreasuryProposal,
        TreasuryProposal,
        _OPEN | _same("executed") | {"rejected": ("rejected", "expired", "cancelled")},
    ),
)


def _routes(kind: _Kind) -> list[tuple[HTTPRouteHandler, Operation]]:
    path, status = f"/api/proposals/{kind.name}", choice("status", *kind.outcomes)

    @get(path, kept=Kept.UNTIL_REVISION)
    async def proposals(request: HttpRequest) -> Response[bytes]:
        query = query_of(request.scope)
        return json_response(await kind.read(request, page_by_id(query), status.read(query)), cache=Cache.LIVE)

    @get(path + "/{id:str}", kept=Kept.UNTIL_REVISION)
    async def proposal(request: HttpRequest) -> Response[bytes]:
        found = await kind.read(request, only(from_path(request, ID)))
        return json_response(the(found, f"{kind.name} proposal"), cache=Cache.LIVE)

    listed = list[kind.shape]  # type: ignore[name-defined]
    return [
        (proposals, operation(path, f"The {kind.name} proposals, newest first", listed, status, *BY_ID)),
        (proposal, operation(path + "/{id}", f"One {kind.name} proposal", kind.shape, ID)),
    ]


HANDLERS, OPERATIONS = zip(*(route for kind in KINDS for route in _routes(kind)), strict=True)
