"""A DAO's totals, its daily figures, and how current they are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from datetime import date as Date
from typing import Literal

import psycopg
from litestar import Response, get
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, replace

from ledgerfold.api.backend import HttpRequest, backend_of, json_response, state_of
from ledgerfold.api.bodies import Kept
from ledgerfold.api.caching import Cache
from ledgerfold.api.dao.reads.paging import operation
from ledgerfold.api.dao.scope import CONTRACT, reader_of
from ledgerfold.api.lag import Halt, halt_of, lag_of
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import Parameter, query_of
from ledgerfold.api.settings import ApiSettings
from ledgerfold.api.wire import Amount
from ledgerfold.readmodel.dao import failed, tables
from ledgerfold.readmodel.dao.queries import totals as queries
from ledgerfold.readmodel.status import Gap, Status

_ASSET = Parameter("asset", "a token's contract id; the base token if left out", str, {"type": "string"})


class DaoContract(Struct, rename="camel"):
    contract_id: str
    last_indexed_ledger: int | None
    observed_tip_ledger: int | None
    ledgers_behind: int | None
    seconds_since_update: int | None
    stale: bool
    status: Literal["cold_start", "stale", "ok"]
    reorg_detected: bool


class ContractStats(DaoContract, kw_only=True):
    quarantined_events: int
    quarantine_escalated_at: None = None


class AssetTotals(Struct, rename="camel"):
    interest_collected: Amount
    principal_lent: Amount
    principal_repaid: Amount
    value_defaulted: Amount
    inexact_defaults: int


class Stats(AssetTotals):
    """Its own amounts are in the base token, and `totalsByAsset` has those in any other."""

    base_token: str | None
    totals_by_asset: dict[str, AssetTotals]
    total_members: int
    active_members: int
    total_loan_proposals: int
    total_treasury_proposals: int
    total_loans: int
    active_loans: int
    defaulted_loans: int
    total_defaulted_value: Amount
    total_staked: Amount
    total_contribution: Amount
    staking_ratio: float
    history_whole: bool
    gaps: list[Gap]
    failed_checks: list[str]
    quarantined_events: int
    last_indexed_ledger: int | None
    observed_tip_ledger: int | None
    ledgers_behind: int | None
    estimated_lag_seconds: int | None
    seconds_since_update: int | None
    indexer_stale: bool
    reorg_detected: bool
    reorg_halt: Halt | None
    contracts: dict[str, ContractStats] | UnsetType = UNSET  # only with several DAOs
    connected_streams: int = 0
    notification_failures: int = 0  # a change signal commits with its change, so it cannot fail alone
    quarantine_escalated_at: None = None  # folding never slows down for a bad event


class Day(Struct, rename="camel"):
    date: Date  # from Python 3.14, `date` here would mean this field
    loans_originated: int
    principal_lent: Amount
    principal_repaid: Amount
    defaults: int
    value_defaulted: Amount
    cumulative_default_rate_percent: float


class History(Struct):
    data: list[Day]


def _configured(status: Status, settings: ApiSettings) -> Iterator[DaoContract]:
    polled = {each.contract_id: each for each in status.polled}
    for folded in (each for found in status.projections if found.name == "dao" for each in found.deployments):
        if folded.contract_id in polled:
            lag = lag_of(status, [polled[folded.contract_id]], settings)
            yield DaoContract(
                contract_id=folded.contract_id,
                last_indexed_ledger=lag.last_indexed_ledger,
                observed_tip_ledger=lag.observed_tip_ledger,
                ledgers_behind=lag.ledgers_behind,
                seconds_since_update=lag.seconds_since_update,
                stale=lag.indexer_stale,
                status="cold_start" if lag.last_indexed_ledger is None else "stale" if lag.indexer_stale else "ok",
                reorg_detected=status.reorg is not None,
            )
    for contract in settings.contract_ids:
        if contract not in polled:  # no worker has recorded it yet
            yield DaoContract(contract, None, None, None, None, False, "cold_start", status.reorg is not None)


@get("/api/contracts", kept=Kept.UNTIL_COMMIT)
async def contracts(request: HttpRequest) -> Response[bytes]:
    backend = backend_of(request)
    return json_response(list(_configured(await backend.status(), backend.settings)), cache=Cache.LIVE)


@get("/api/stats", kept=Kept.UNTIL_COMMIT)
async def stats(request: HttpRequest) -> Response[bytes]:
    """The fold keeps every sum. The last answer stands in for a lost database."""
    wanted, streams = CONTRACT.read(query_of(request.scope)), backend_of(request).streams
    earlier: dict[str | None, Stats] = request.app.state.setdefault("stats", {})
    try:
        found = await stats_of(request)
    except (psycopg.OperationalError, TimeoutError):
        if wanted not in earlier:
            raise
        response = json_response(replace(earlier[wanted], connected_streams=streams.open))
        response.set_header("x-data-stale", "true")
        return response
    if found.last_indexed_ledger is not None:  # which no made-up contract id has
        earlier[wanted] = found
    return json_response(replace(found, connected_streams=streams.open), cache=Cache.LIVE)


async def stats_of(request: HttpRequest) -> Stats:
    backend = backend_of(request)
    await state_of(request)  # which fails at once if the database is known to be away
    status = await backend.status()  # first, so that the figures are no older than the ledger that they name
    dao = await reader_of(request)
    (rows, context), failures = await queries.totals(dao), await failed.unresolved_by_contract(backend.database)
    contract, state = dao.watch.contract if dao.watch else "", context.state
    own = [each for each in status.contracts if each.contract_id == contract]
    configured = {
        each.contract_id: ContractStats(**asdict(each), quarantined_events=failures.get(each.contract_id, 0))
        for each in _configured(status, backend.settings)
    }
    base = _sum([row for row in rows if row.asset in context.base_assets])
    return Stats(
        **asdict(base),
        base_token=state.base_token or None,
        totals_by_asset={row.asset: _sum([row]) for row in rows if row.asset not in context.base_assets},
        total_members=state.total_members,
        active_members=state.active_members,
        total_loan_proposals=state.loan_proposals,
        total_treasury_proposals=state.treasury_proposals,
        total_loans=state.loans,
        active_loans=state.active_loans,
        defaulted_loans=state.defaulted_loans,
        total_defaulted_value=base.value_defaulted,
        total_staked=str(state.total_staked),
        total_contribution=str(state.total_contribution),
        staking_ratio=state.total_staked / state.total_contribution if state.total_contribution else 0,
        history_whole=context.is_whole,
        gaps=[gap for each in own for gap in each.gaps],
        failed_checks=sorted(context.failed_checks),
        quarantined_events=failures.get(contract, 0),
        **asdict(lag_of(status, own, backend.settings)),
        reorg_detected=status.reorg is not None,
        reorg_halt=halt_of(status, contract),
        contracts=configured if len(configured) > 1 else UNSET,
    )


def _sum(rows: Sequence[tables.Totals]) -> AssetTotals:
    return AssetTotals(
        interest_collected=str(sum(row.interest_collected for row in rows)),
        principal_lent=str(sum(row.principal_lent for row in rows)),
        principal_repaid=str(sum(row.principal_repaid for row in rows)),
        value_defaulted=str(sum(row.value_defaulted for row in rows)),
        inexact_defaults=sum(row.inexact_defaults for row in rows),
    )


@get("/api/stats/history", kept=Kept.UNTIL_COMMIT)
async def history(request: HttpRequest) -> Response[bytes]:
    return json_response(History(await days_of(request)), cache=Cache.LIVE)


async def days_of(request: HttpRequest) -> list[Day]:
    asset = _ASSET.read(query_of(request.scope))
    rows, context = await queries.days(await reader_of(request))
    assets = {asset} if asset and asset not in context.base_assets else context.base_assets
    by_day: defaultdict[Date, list[tables.DailyLoanStats]] = defaultdict(list)
    for row in rows:
        if row.asset in assets:
            by_day[row.day].append(row)
    return list(_days(by_day)) if by_day else []


def _days(by_day: Mapping[Date, Sequence[tables.DailyLoanStats]]) -> Iterator[Day]:
    """From the first with any activity through today."""
    first, last = min(by_day), max(*by_day, datetime.now(UTC).date())
    loans_so_far = defaults_so_far = 0
    for day in (first + timedelta(days) for days in range((last - first).days + 1)):
        rows = by_day.get(day, ())
        loans, defaults = sum(row.loans_originated for row in rows), sum(row.defaults_count for row in rows)
        loans_so_far, defaults_so_far = loans_so_far + loans, defaults_so_far + defaults
        yield Day(
            date=day,
            loans_originated=loans,
            principal_lent=str(sum(row.principal_lent for row in rows)),
            principal_repaid=str(sum(row.principal_repaid for row in rows)),
            defaults=defaults,
            value_defaulted=str(sum(row.value_defaulted for row in rows)),
            cumulative_default_rate_percent=round(100 * defaults_so_far / loans_so_far, 4) if loans_so_far else 0,
        )


HANDLERS = [stats, history, contracts]
OPERATIONS = [
    operation("/api/stats", "A DAO's totals, and how current they are", Stats),
    operation("/api/stats/history", "Lending by UTC day", History, _ASSET),
    Operation("/api/contracts", "How far each configured DAO is indexed", list[DaoContract], tag="dao"),
]
