"""The home page: how indexing stands, and what to do about it."""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import psycopg
from litestar import Response, get

from ledgerfold.api.backend import Backend, HttpRequest, backend_of, state_of
from ledgerfold.api.console.pages import PATIENCE, parts_of, render
from ledgerfold.api.console.risk.listing import View, freshness, groups_of
from ledgerfold.api.lag import lag_of
from ledgerfold.api.trend import sample_of
from ledgerfold.indexer.coverage import MARKETS, SCORING
from ledgerfold.indexer.throughput import recent_rates
from ledgerfold.readmodel.problems import problems_of
from ledgerfold.readmodel.risk.queries import Registry, Standing, standings
from ledgerfold.readmodel.risk.unscored import Unscored
from ledgerfold.readmodel.state import State
from ledgerfold.readmodel.status import ContractStatus, Status
from ledgerfold.schema.database import is_passing

_SAFEST, _MOST_CONTRACTS = 3, 50


class Segment(NamedTuple):
    """Part of a coverage bar. `left` and `width` are percentages."""

    kind: str
    from_ledger: int
    to_ledger: int
    left: float
    width: float


@get("/")
async def home(request: HttpRequest) -> Response[str]:
    backend = backend_of(request)
    try:
        async with asyncio.timeout(PATIENCE):
            state, status = await state_of(request), await backend.status()
            rates, safest = await asyncio.gather(recent_rates(backend.database), _safest(backend, state))
    except (psycopg.Error, TimeoutError) as error:
        if isinstance(error, psycopg.Error) and not is_passing(error):
            raise
        return render(request, "home.html", status=None, samples=list(backend.trend.samples))
    listed = _worth_listing(status)
    return render(
        request,
        "home.html",
        status=status,
        lag=lag_of(status, status.polled, backend.settings),
        problems=list(problems_of(status)),
        samples=[*backend.trend.samples, sample_of(status)],
        rates=rates,
        bars=_bars(listed, status.latest_ledger),
        listed={MARKETS, *(each.contract_id for each in listed)},
        safest=safest,
        freshness=partial(freshness, threshold=backend.settings.registry.stale_minutes),
        observations=MARKETS,
    )


async def _safest(backend: Backend, state: State) -> list[Standing | Unscored]:
    if not parts_of(backend).registry:
        return []
    listed = await standings(Registry(backend.database, state.build(SCORING), backend.settings.registry.methodology))
    return [each for group in groups_of(View(), listed, ()) if group.ranked for each in group.entries][:_SAFEST]


def _worth_listing(status: Status) -> list[ContractStatus]:
    """Of a long list, those with something to show come first. The page is sent again at every change."""
    if len(status.contracts) <= _MOST_CONTRACTS:
        return status.contracts
    quarantined = {d.contract_id for each in status.projections for d in each.deployments if d.quarantined}

    def calm(contract: ContractStatus) -> tuple[bool, ...]:
        troubled = contract.error or contract.contract_id in quarantined
        return contract.dropped, not contract.open_gaps, not troubled, not contract.gaps

    return sorted(status.contracts, key=calm)[:_MOST_CONTRACTS]


def _bars(contracts: list[ContractStatus], tip: int | None) -> list[tuple[ContractStatus, list[Segment]]]:
    """All are on one scale, from the first ledger that any contract has to the node's tip."""
    runs = [list(_runs(contract)) for contract in contracts]
    ledgers = [ledger for each in runs for _, *ends in each for ledger in ends]
    start = min(ledgers, default=0)
    step = 100 / (max([*ledgers, tip or 0]) + 1 - start)
    return [
        (contract, [Segment(kind, a, z, (a - start) * step, (z + 1 - a) * step) for kind, a, z in each])
        for contract, each in zip(contracts, runs, strict=True)
    ]


def _runs(contract: ContractStatus) -> Iterator[tuple[str, int, int]]:
    """Gaps come last, to be drawn over the rest."""
    if contract.from_ledger is not None and contract.to_ledger is not None:
        yield "scanned", contract.from_ledger, contract.to_ledger
    for gap in contract.gaps:
        yield "imported" if gap.imported else "accepted" if gap.accepted else "missing", gap.from_ledger, gap.to_ledger


HANDLERS = [home]
