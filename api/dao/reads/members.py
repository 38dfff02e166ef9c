"""Members, and where each one stands."""

from litestar import Response, get
from msgspec import UNSET, Struct, UnsetType

from ledgerfold.api.backend import HttpRequest, json_response
from ledgerfold.api.bodies import Kept
from ledgerfold.api.caching import Cache
from ledgerfold.api.dao.forms import LIMIT, account, address_parameter, number
from ledgerfold.api.dao.reads.loans import WHOLE_BPS, FrontendLoan, Loan, loans_for
from ledgerfold.api.dao.reads.paging import HIGHEST_ID, from_path, limit_of, not_empty, operation, the, under_frontend
from ledgerfold.api.dao.scope import reader_of
from ledgerfold.api.dao.users.access import require_owner_if_private
from ledgerfold.api.parameters import Parameter, query_of, text_schema
from ledgerfold.api.wire import Amount, Time, shown, timestamp
from ledgerfold.indexer.stellar.values import unescape
from ledgerfold.readmodel.dao.queries import members as queries
from ledgerfold.readmodel.dao.queries.reader import Context, Page

_NEWEST_LOANS = Page(-1, HIGHEST_ID, limit=100)


def _place(text: str) -> tuple[int, str]:
    ledger, dash, address = text.partition("-")
    return number(ledger), account(address) if dash else ""


ADDRESS = address_parameter("address", "path")
BEFORE = not_empty(
    Parameter(
        "before",
        "a ledger, or the joined_ledger and address of the last member read with a dash between them",
        _place,
        text_schema("[0-9]+(-[A-Z2-7]{56,69})?"),
    )
)


class Member(Struct):
    address: str
    name: str | None
    joined_ledger: int | None
    contribution: Amount
    stake: Amount
    delegate: str | None
    exited: bool
    exit_share: Amount | None
    exited_ledger: int | None
    pending_claimed: Amount
    pending_yield: Amount
    pending_yield_by_asset: dict[str, Amount]  # in every token but the base one
    yield_is_exact: bool
    has_active_loan: bool
    defaults_count: int
    updated_at: Time


class MemberPosition(Struct):
    contribution_share_bps: str
    stake_share_bps: str
    repaid_loans_count: int
    defaulted_loans_count: int
    defaulted_loans_value: Amount


class Summary(Struct):
    member: Member
    loans: list[Loan]
    loans_total_count: int
    loans_truncated: bool
    unread_notifications: int
    position: MemberPosition
    # The rest is what ourdao-frontend reads.
    address: str
    is_active: bool
    shares_bps: int
    staked_amount: Amount
    loans_count: int
    active_loans_count: int
    joined_at: Time | UnsetType = UNSET


class FrontendSummary(Summary):
    loans: list[FrontendLoan]  # type: ignore[assignment]


def member_of(holder: queries.Holder, context: Context) -> Member:
    row, pending, base = holder.member, holder.pending_yield, context.base_assets
    return shown(
        Member,
        row,
        name=row.name and unescape(row.name),
        pending_yield=str(sum(pending.get(asset, 0) for asset in base)),
        pending_yield_by_asset={asset: str(amount) for asset, amount in pending.items() if asset not in base},
        yield_is_exact=context.is_exact("yield_paid"),
    )


@get("/api/members", kept=Kept.UNTIL_REVISION)
async def members(request: HttpRequest) -> Response[bytes]:
    query = query_of(request.scope)
    before, limit = BEFORE.read(query) or (HIGHEST_ID, ""), limit_of(query)
    holders, context = await queries.active_members(await reader_of(request), before, limit)
    return json_response([member_of(holder, context) for holder in holders], cache=Cache.LIVE)


@get("/api/members/{address:str}", kept=Kept.UNTIL_REVISION)
async def member(request: HttpRequest) -> Response[bytes]:
    address = from_path(request, ADDRESS)
    holders, context = await queries.member(await reader_of(request), address)
    return json_response(member_of(the(holders, "member"), context), cache=Cache.LIVE)


@get("/api/members/{address:str}/summary", kept=Kept.UNTIL_REVISION)
async def summary(request: HttpRequest) -> Response[bytes]:
    address = from_path(request, ADDRESS)
    await require_owner_if_private(request, address)
    standing, context = await queries.standing(await reader_of(request), address, _NEWEST_LOANS)
    holder = the(standing.holders, "member")
    row, tallies = holder.member, standing.tallies

    def share(own: int, total: int) -> int:
        return own * WHOLE_BPS // total if total and not row.exited else 0

    def count(status: str) -> int:
        return sum(each.count for each in tallies if each.status == status)

    total, contribution = sum(each.count for each in tallies), share(row.contribution, context.state.total_contribution)
    defaulted = [each for each in tallies if each.status == "defaulted" and each.asset in context.base_assets]
    body = Summary(
        member=member_of(holder, context),
        loans=loans_for(request, standing.loans),
        loans_total_count=total,
        loans_truncated=total > len(standing.loans),
        unread_notifications=standing.unread,
        position=MemberPosition(
            contribution_share_bps=str(contribution),
            stake_share_bps=str(share(row.stake, context.state.total_staked)),
            repaid_loans_count=count("repaid"),
            defaulted_loans_count=count("defaulted"),
            defaulted_loans_value=str(sum(each.outstanding for each in defaulted)),
        ),
        address=address,
        is_active=not row.exited,
        shares_bps=contribution,
        staked_amount=str(row.stake),
        loans_count=total,
        active_loans_count=count("active"),
        joined_at=timestamp(standing.joined_at) if standing.joined_at else UNSET,
    )
    return json_response(body, cache=Cache.PRIVATE)


HANDLERS = [members, member, summary]
_SUMMARY = operation("/api/members/{address}/summary", "A member with their loans and shares", Summary, ADDRESS)
OPERATIONS = [
    operation("/api/members", "Members who have not left, newest first", list[Member], LIMIT, BEFORE),
    operation("/api/members/{address}", "One member, even one who has left", Member, ADDRESS),
    _SUMMARY,
    under_frontend(_SUMMARY, FrontendSummary),
]
