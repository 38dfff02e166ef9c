"""Where every contract and projection stands. It is read from the database alone, so any process tells the same."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct
from psycopg.sql import SQL

from ledgerfold.indexer.coverage import ALL, MARKETS, POLLER, Coverage, Span, Watch
from ledgerfold.indexer.deliveries import WebhookStatus, read_statuses
from ledgerfold.indexer.markets import cycles
from ledgerfold.indexer.stellar.position import ORIGIN, Position, last_whole_ledger
from ledgerfold.indexer.streams import plan_streams
from ledgerfold.readmodel.builds import Build, folding_versions, rebuild_job
from ledgerfold.readmodel.checks import FailedCheck
from ledgerfold.readmodel.deployments import deployments
from ledgerfold.readmodel.state import State, read_state
from ledgerfold.schema.database import Database
from ledgerfold.schema.leases import held_jobs

_MOST_CHILDREN_LISTED = 10


class Gap(Struct, frozen=True, rename="camel", omit_defaults=True):
    from_ledger: int
    to_ledger: int
    accepted: bool
    imported: bool = False  # its events came from another indexer's database, not from the chain


class ContractStatus(Struct, frozen=True, rename="camel", omit_defaults=True):
    contract_id: str
    projections: tuple[str, ...]
    dropped: bool
    from_ledger: int | None
    to_ledger: int | None  # the last that is scanned whole
    latest_ledger: int | None  # the node's tip
    lag: int | None  # ledgers from `to_ledger` to the tip
    gaps: list[Gap]
    error: str | None
    seconds_since_poll: int | None
    children: int = 0  # that it has announced. They have entries of their own only while something is wrong

    @property
    def open_gaps(self) -> list[Gap]:
        return [gap for gap in self.gaps if not gap.accepted]


class CheckStatus(Struct, frozen=True, rename="camel"):
    """How often a self-check has failed, and its latest failure."""

    name: str
    count: int
    event_id: str
    ours: str
    published: str


class DeploymentStatus(Struct, frozen=True, rename="camel"):
    contract_id: str
    dropped: bool
    checkpoint: Position | None
    from_ledger: int | None
    to_ledger: int | None  # the last that is folded whole
    lag: int | None  # ledgers that are scanned and not yet folded, or observations
    quarantined: int  # less those that an operator has closed
    failed_checks: list[CheckStatus] = []


class Filling(Struct, frozen=True, rename="camel"):
    """A build that is not live yet. Ledgers are summed over its deployments."""

    version: int
    done_ledgers: int
    total_ledgers: int


class ProjectionStatus(Struct, frozen=True, rename="camel"):
    name: str
    version: int | None  # of the live build
    error: str | None  # why it has halted
    quarantined: int
    deployments: list[DeploymentStatus]
    filling: Filling | None


class Reorg(Struct, frozen=True, rename="camel"):
    detected_at: datetime
    ledger: int
    detail: str


class Status(Struct, frozen=True, rename="camel", dict=True):
    network: str | None
    worker_alive: bool
    reorg: Reorg | None
    latest_ledger: int | None
    folded_ledger: int | None
    contracts: list[ContractStatus]
    projections: list[ProjectionStatus]
    webhooks: list[WebhookStatus]

    @property
    def polled(self) -> list[ContractStatus]:
        return [each for each in self.contracts if not each.dropped]

    @cached_property
    def _folds(self) -> dict[str, list[tuple[ProjectionStatus, DeploymentStatus]]]:
        folds = defaultdict(list)
        for projection in self.projections:
            for deployment in projection.deployments:
                folds[deployment.contract_id].append((projection, deployment))
        return folds

    def folds_of(self, contract: str) -> list[tuple[ProjectionStatus, DeploymentStatus]]:
        return self._folds.get(contract, [])

    def indexed_ledger(self, contracts: Sequence[ContractStatus]) -> int | None:
        """The last that is scanned whole for all of these, and folded whole by each of their projections."""
        folded = [deployment for each in contracts for _, deployment in self.folds_of(each.contract_id)]
        return _least([each.to_ledger for each in contracts] + [each.to_ledger for each in folded])

    def ledgers_behind(self, contracts: Sequence[ContractStatus]) -> int | None:
        last, tips = self.indexed_ledger(contracts), [each.latest_ledger for each in contracts if each.latest_ledger]
        return max(0, max(tips) - last) if tips and last is not None else None


class _Findings(NamedTuple):
    """About one live build, by contract id and under "all"."""

    closed: dict[str, int]
    failed_checks: dict[str, list[CheckStatus]]


async def read_status(database: Database) -> Status:
    state = await read_state(database)
    coverage, halt = state.coverage, state.coverage.halt
    asked_for = {contract for stream in plan_streams(coverage) for contract in stream}
    contracts = [
        _contract(coverage, watch, coverage.watches[ALL] if watch.polled and contract not in asked_for else watch)
        for contract, watch in _worth_listing(coverage).items()
    ]
    names = {name for watch in coverage.sources.values() for name in watch.projections}
    jobs = await held_jobs(database)
    projections = [
        _projection(state, name, jobs, await _findings(database, state.build(name)))
        for name in sorted(names | {each.projection for each in state.builds})
    ]
    return Status(
        network=coverage.passphrase,
        worker_alive=POLLER in jobs or (cycles.JOB in jobs and all(each.dropped for each in contracts)),
        reorg=Reorg(halt.detected_at, halt.ledger, halt.detail) if halt else None,
        latest_ledger=max((c.latest_ledger for c in contracts if c.latest_ledger and not c.dropped), default=None),
        folded_ledger=_folded_ledger(coverage, projections),
        contracts=contracts,
        projections=projections,
        webhooks=await read_statuses(database, coverage),
    )


def _worth_listing(coverage: Coverage) -> dict[str, Watch]:
    """A factory may have thousands of children, so only a few are listed: those with a gap, or else an error."""
    children = {name: w for name, w in coverage.watches.items() if w.rank is None and (w.parents or w.start_after)}
    troubled = [w for w in children.values() if w.polled and (w.error or any(s.kind != "scanned" for s in w.stretches))]
    listed = {watch.contract for watch in sorted(troubled, key=lambda each: not each.gap)[:_MOST_CHILDREN_LISTED]}
    return {name: w for name, w in coverage.watches.items() if name not in children or name in listed or w.projections}


def gaps_of(coverage: Coverage, contract: str) -> list[Gap]:
    """What is missing since a contract's start, whether it is polled by itself or with the whole network."""
    start = covered.after if (covered := coverage.of(contract)) else ORIGIN
    return [
        Gap(each.span.first_ledger, each.span.last_ledger, each.kind != "gap", each.kind == "imported")
        for each in coverage.unfilled(contract, "scanned")
        if each.span.through > start
    ]


def ledgers_of(span: Span | None) -> tuple[int | None, int | None]:
    return (span.first_ledger, span.last_ledger) if span else (None, None)


def _contract(coverage: Coverage, watch: Watch, polled_with: Watch) -> ContractStatus:
    first, last = ledgers_of(coverage.of(watch.contract))
    tip, polled_at = polled_with.latest_ledger, polled_with.polled_at
    return ContractStatus(
        contract_id=watch.contract,
        projections=watch.projections,
        dropped=not watch.polled,
        from_ledger=first,
        to_ledger=last,
        latest_ledger=tip,
        lag=max(0, tip - last) if watch.polled and tip is not None and last is not None else None,
        gaps=gaps_of(coverage, watch.contract),
        error=polled_with.error,
        seconds_since_poll=max(0, int((coverage.read_at - polled_at).total_seconds())) if polled_at else None,
        children=len(coverage.children.get(watch.id, ())),
    )


async def _findings(database: Database, live: Build | None) -> _Findings:
    findings = _Findings({}, defaultdict(list))
    if live and any(checkpoint.quarantined for checkpoint in live.checkpoints.values()):
        closed = """select coalesce(q.contract, %s), count(*)
                    from ledgerfold.quarantine q join ledgerfold.failures f using (event_id, tx_hash)
                    where build = %s and projection = %s and resolution in ('resolved', 'ignored')
                    group by rollup (q.contract)"""
        findings.closed.update(await database.rows(closed, [ALL, live.id, live.projection]))
    if live and any(table.name == FailedCheck.__table__.name for table in live.tables):
        failed = SQL(
            """select distinct on (1, 2) whose, name, sum(count) over (partition by whose, name)::bigint,
                      event_id, ours, published
               from {} join ledgerfold.contracts c on c.id = deployment, unnest(array[c.address, %s]) whose
               order by 1, 2, event_id desc"""
        ).format(live.name_of(FailedCheck.__table__))
        for whose, *check in await database.rows(failed, [ALL]):
            findings.failed_checks[whose].append(CheckStatus(*check))
    return findings


def _projection(state: State, name: str, jobs: list[str], findings: _Findings) -> ProjectionStatus:
    live, filling = state.build(name), state.build(name, "filling")
    watches = deployments(state.coverage, name)
    folded = [_deployment(state.coverage, watch, live, findings) for watch in watches]
    halted = next((build.error for build in (live, filling) if build and build.error), None)
    return ProjectionStatus(
        name=name,
        version=live.version if live else None,
        error=halted or (_standstill(state.coverage, live, jobs) if live else None),
        quarantined=sum(each.quarantined for each in folded),
        deployments=folded,
        filling=_filling(state.coverage, watches, filling) if filling and rebuild_job(name) in jobs else None,
    )


def _standstill(coverage: Coverage, live: Build, jobs: list[str]) -> str | None:
    """Why a live build is not being folded into, where that is no fault of its own."""
    if not all(checkpoint.holds_in(coverage.epoch) for checkpoint in live.checkpoints.values()):
        return "Its tables still hold the history from before a reorg, until their rebuild is done."
    versions = folding_versions(live.projection, jobs)
    if versions and max(versions) < live.version:
        return f"Version {live.version} built its tables, and no running worker is newer than version {max(versions)}."
    return None


def _deployment(coverage: Coverage, watch: Watch, live: Build | None, findings: _Findings) -> DeploymentStatus:
    covered, checkpoint = coverage.of(watch.contract), live.checkpoints.get(watch.contract) if live else None
    family = [watch.contract, *(each.contract for each in coverage.children.get(watch.id, ()))]
    closed = sum(findings.closed.get(each, 0) for each in family)
    first, last = ledgers_of(checkpoint.span if checkpoint and watch.contract != MARKETS else None)
    return DeploymentStatus(
        contract_id=watch.contract,
        dropped=not watch.polled,
        checkpoint=checkpoint.span.through if checkpoint else None,
        from_ledger=first,
        to_ledger=last,
        lag=_length(Span(checkpoint.span.through, covered.through) if checkpoint else covered) if covered else None,
        quarantined=max(0, checkpoint.quarantined - closed) if checkpoint else 0,
        failed_checks=findings.failed_checks[watch.contract],
    )


def _filling(coverage: Coverage, watches: list[Watch], build: Build) -> Filling:
    return Filling(
        version=build.version,
        done_ledgers=sum(_length(checkpoint.span) for checkpoint in build.checkpoints.values()),
        total_ledgers=sum(_length(span) for watch in watches if (span := coverage.of(watch.contract))),
    )


def _length(span: Span) -> int:
    return max(0, span.last_ledger - span.first_ledger + 1)


def _folded_ledger(coverage: Coverage, projections: list[ProjectionStatus]) -> int | None:
    folded = (each for projection in projections for each in projection.deployments)
    ledgers = [each.to_ledger for each in folded if not each.dropped and each.contract_id != MARKETS]
    if not ledgers:
        return None if (horizon := coverage.horizon()) == ORIGIN else last_whole_ledger(horizon)
    return _least(ledgers)


def _least(ledgers: Sequence[int | None]) -> int | None:
    """Unknown while any of them is."""
    return None if None in ledgers else min((each for each in ledgers if each is not None), default=None)
