"""The registry's bodies. Within v1 a field may be added, but never renamed or removed."""

from typing import Any, Literal, TypeAlias

from msgspec import Struct

from ledgerfold.api.errors import BareError
from ledgerfold.api.wire import Time, shown, timestamp
from ledgerfold.indexer.markets.observations import Failed, Observation, Source
from ledgerfold.indexer.markets.targets import DeployedOn
from ledgerfold.readmodel.risk.health import Health
from ledgerfold.readmodel.risk.queries import Market, Run, Standing, explain
from ledgerfold.readmodel.risk.scoring import Factor, OperationalState

RunStatus: TypeAlias = Literal["ok", "failed"]


class _Body(Struct, rename="camel"):
    pass


class PublishedScore(_Body):
    """What the registry said at the time, under the methodology that was in force."""

    safety_score: int | None
    methodology_version: int | None


class OkRun(_Body, tag_field="status", tag="ok"):
    observation: int
    safety_score: int | None
    methodology_version: int
    factors: dict[str, int]
    published: PublishedScore
    computed_at: Time
    run_at: Time


class FailedRun(_Body, tag_field="status", tag="failed"):
    observation: int
    error: str
    run_at: Time


class Protocol(_Body):
    id: str
    name: str
    chain: str
    logo: str | None
    deployed_on: DeployedOn | None
    safety_score: int | None
    scorable: bool | None
    methodology_version: int | None
    observation: int | None
    published: PublishedScore | None
    computed_at: Time | None
    operational_state: OperationalState | None
    last_run_at: Time | None
    last_run_status: RunStatus | None


class Protocols(_Body):
    methodology_version: int
    protocols: list[Protocol]


class ProtocolDetail(Protocol):
    adapter: str
    contract_id: str | None
    site: str | None
    docs: str | None
    factors: dict[str, Factor] | None
    history: list[OkRun | FailedRun]


class ProtocolHistory(_Body):
    methodology_version: int
    items: list[OkRun | FailedRun]
    next_cursor: str | None


class ProtocolHealth(_Body):
    id: str
    last_successful_run_at: Time | None
    last_run_at: Time | None
    last_run_status: RunStatus | None
    stale_minutes: int | None


class RegistryHealth(_Body):
    status: Health
    threshold_minutes: int
    protocols: list[ProtocolHealth]


class UnknownProtocol(BareError):
    id: str


class _Observation(_Body, tag_field="status"):
    id: str
    observation: int
    run_at: Time
    attempts: int
    duration_ms: int


class PublishedInFull(PublishedScore):
    computed_at: Time
    factors: Any
    operational_state: Any


class OkObservation(_Observation, tag="ok"):
    adapter: str
    raw: Any
    first_ledger: int
    last_ledger: int
    closed_at: Time | None
    replies: list[Source]
    published: PublishedInFull
    methodology_version: int
    safety_score: int | None
    scorable: bool
    factors: dict[str, Factor]
    operational_state: OperationalState


class FailedObservation(_Observation, tag="failed"):
    error: str
    error_kind: str


def run_of(run: Run, methodology: int) -> OkRun | FailedRun:
    if run.status == "failed":
        return shown(FailedRun, run)
    return shown(OkRun, run, methodology_version=methodology, published=_published(run))


def protocol_of(standing: Standing) -> Protocol:
    return shown(Protocol, standing.market, **_summary(standing))


def detail_of(standing: Standing, history: list[OkRun | FailedRun]) -> ProtocolDetail:
    factors = standing.explained.factors if standing.explained else None
    return shown(ProtocolDetail, standing.market, **_summary(standing), factors=factors, history=history)


def health_of_market(market: Market, stale_minutes: int | None) -> ProtocolHealth:
    success = timestamp(market.last_success.run_at) if market.last_success else None
    return ProtocolHealth(market.id, success, stale_minutes=stale_minutes, **_last_run(market))


def observation_of(seen: Observation, number: int, methodology: int) -> OkObservation | FailedObservation:
    named = {"id": seen.market, "observation": number}
    if isinstance(seen, Failed):
        return shown(FailedObservation, seen, **named, error=seen.error.message, error_kind=seen.error.kind)
    score = explain(seen, methodology)
    return shown(
        OkObservation,
        seen,
        **named,
        published=shown(PublishedInFull, seen.published),
        methodology_version=methodology,
        safety_score=score.safety_score if score.scorable else None,
        scorable=score.scorable,
        factors=score.factors,
        operational_state=score.operational_state,
    )


def _summary(standing: Standing) -> dict[str, object]:
    market, explained = standing
    success = market.last_success
    return {
        "scorable": success and success.safety_score is not None,
        "methodology_version": explained and explained.methodology,
        "observation": success and success.observation,
        "published": success and _published(success),
        "computed_at": success and success.computed_at and timestamp(success.computed_at),
        "operational_state": explained and explained.operational_state,
        **_last_run(market),
    }


def _last_run(market: Market) -> dict[str, Any]:
    run = market.last_run
    return {"last_run_at": run and timestamp(run.run_at), "last_run_status": run and run.status}


def _published(run: Run) -> PublishedScore:
    return PublishedScore(run.published_score, run.published_methodology)
