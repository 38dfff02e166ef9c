"""The status as Prometheus metrics. All but streams and reads come from the database, so every copy agrees."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from ledgerfold.api.settings import ApiSettings
from ledgerfold.api.streams import Streams
from ledgerfold.readmodel.risk.health import health_of, stale_minutes
from ledgerfold.readmodel.risk.queries import Market
from ledgerfold.readmodel.status import ContractStatus, Status
from ledgerfold.schema.counters import BUCKETS, SUM, Counters, Name


class Scrape(Collector):
    def __init__(
        self,
        settings: ApiSettings,
        streams: Streams,
        reads: Mapping[str, int],
        stored: tuple[Status, Counters, list[Market]] | None,
    ) -> None:
        self._settings, self._streams, self._reads, self._stored = settings, streams, reads, stored

    def collect(self) -> Iterator[Metric]:
        yield _gauge("database_up", "Whether the status could be read", self._stored is not None)
        yield from _of_streams(self._streams)
        yield _counters("ledgerfold_replica_reads", "Queries meant for a replica", ["answered_by"], self._reads)
        if self._stored:
            status, counters, markets = self._stored
            yield from _of_log(status, self._settings)
            yield from _of_projections(status)
            yield from _of_webhooks(status)
            yield from _of_markets(markets, self._settings.registry.stale_minutes)
            yield from _of_throughput(status, counters)
            yield from _of_calls(counters)
            yield from _of_ourdao(counters)
            yield from _of_archive(counters)


def _of_throughput(status: Status, counters: Counters) -> Iterator[Metric]:
    """A series starts at 0, or `rate` would miss its first rise."""
    appended = {"poll": 0, "backfill": 0, "import": 0, **counters["events_appended"]}
    folded = {f"{each.name} {build}": 0.0 for each in status.projections for build in ("live", "filling")}
    folded |= counters["events_folded"]
    yield _counters("ledgerfold_events_appended", "Events committed to the log", ["origin"], appended)
    yield _counters("ledgerfold_events_folded", "Events committed to a build", ["projection", "build"], folded)


def _of_calls(counters: Counters) -> Iterator[Metric]:
    labels = ["source", "method"]
    yield _counters("ledgerfold_rpc_calls", "Calls begun", labels, counters["rpc_calls"])
    yield _counters("ledgerfold_rpc_failures", "Calls that failed", [*labels, "outcome"], counters["rpc_failures"])
    yield _histogram("ledgerfold_rpc_duration_seconds", "Time a call took", labels, counters, "rpc_seconds")


def _of_ourdao(counters: Counters) -> Iterator[Metric]:
    retries, rebuilds = counters["rate_limit_retries"], counters["rebuild_seconds"].get("+Inf", 0)
    outcomes = {"replayed": 0, "still_failing": 0, "already_resolved": 0, **counters["replay_outcomes"]}
    yield _counters("ourdao_rpc_rate_limit_retries", "Polls retried after HTTP 429", ["operation"], retries)
    yield _counters("ourdao_replay_outcomes", "Quarantined events that were tried again", ["outcome"], outcomes)
    yield CounterMetricFamily("ourdao_reindex_runs", "Rebuilds finished, of any projection", rebuilds)
    yield _histogram("ourdao_reindex_duration_seconds", "Time a rebuild took", [], counters, "rebuild_seconds")


def _of_archive(counters: Counters) -> Iterator[Metric]:
    name, lost = "external_source_responses", {"dropped": 0, "failed": 0, **counters["responses_lost"]}
    yield _counters(f"{name}_archived", "Replies archived", ["source", "outcome"], counters["responses_archived"])
    yield CounterMetricFamily(f"{name}_pruned", "Expired replies deleted", sum(counters["responses_pruned"].values()))
    yield _counters(f"{name}_lost", "Replies that could not be archived", ["reason"], lost)


def _of_streams(streams: Streams) -> Iterator[Metric]:
    """The `ourdao_` names are those that dashboards for ourdao-backend ask for."""
    for name in ("ledgerfold_streams", "ourdao_sse_connections"):
        yield GaugeMetricFamily(name, "Streams open on this process", streams.open)
    for name in ("ledgerfold_streams_opened", "ourdao_sse_connections"):
        yield CounterMetricFamily(name, "Streams opened on this process", streams.opened)
    yield _counters("ourdao_sse_messages", "Frames sent on /api/stream", ["event_type"], streams.frames_sent)


def _of_log(status: Status, settings: ApiSettings) -> Iterator[Metric]:
    yield _gauge("worker_alive", "Whether a worker is running", status.worker_alive)
    yield _gauge("reorg_halted", "Whether a reorg has halted indexing", status.reorg is not None)
    yield _gauge("latest_ledger", "The node's tip, when last heard", status.latest_ledger)
    yield _gauge("folded_ledger", "The last ledger that every projection has folded whole", status.folded_ledger)
    label, polled = ["contract"], [([each.contract_id], each) for each in status.polled]
    yield _gauges("scanned_ledger", "The last ledger scanned whole", label, [(k, c.to_ledger) for k, c in polled])
    yield _gauges("lag_ledgers", "Ledgers from the last scanned to the tip", label, [(k, c.lag) for k, c in polled])
    seconds = [(k, _seconds_behind(status, c, settings)) for k, c in polled]
    yield _gauges("lag_seconds", "An estimate of how far its read models are behind the chain", label, seconds)
    yield _gauges("poll_age_seconds", "Time since the last poll", label, [(k, c.seconds_since_poll) for k, c in polled])
    yield _gauges("poll_failing", "Whether the last poll failed", label, [(k, bool(c.error)) for k, c in polled])
    yield _gauges(
        "gaps",
        "Ranges of history that are missing",
        ["contract", "state"],
        [
            ([each.contract_id, state], sum(gap.accepted == accepted for gap in each.gaps))
            for each in status.polled
            for state, accepted in (("open", False), ("accepted", True))
        ],
    )


def _seconds_behind(status: Status, contract: ContractStatus, settings: ApiSettings) -> int | None:
    """The tip is known only as of the last poll, so the time since counts too."""
    ledgers = status.ledgers_behind([contract])
    if ledgers is None or contract.seconds_since_poll is None:
        return None
    return round(ledgers * settings.ledger_close_time) + contract.seconds_since_poll


def _of_projections(status: Status) -> Iterator[Metric]:
    label, named = ["projection"], [([each.name], each) for each in status.projections]
    yield _gauges("projection_halted", "Whether folding has halted", label, [(k, bool(p.error)) for k, p in named])
    yield _gauges(
        "projection_filling", "Whether a build is being filled", label, [(k, bool(p.filling)) for k, p in named]
    )
    label = ["projection", "contract"]
    folded = [([p.name, d.contract_id], d) for p in status.projections for d in p.deployments if not d.dropped]
    yield _gauges("projection_lag_ledgers", "Ledgers scanned and not folded", label, [(k, d.lag) for k, d in folded])
    yield _gauges("quarantined_events", "Events that did not fold", label, [(k, d.quarantined) for k, d in folded])
    checks = [([*k, check.name], check.count) for k, d in folded for check in d.failed_checks]
    yield _gauges("failed_checks", "Times that the fold and the contract disagreed", [*label, "check"], checks)


def _of_webhooks(status: Status) -> Iterator[Metric]:
    label, named = ["webhook"], [([each.name], each) for each in status.webhooks]
    yield _gauges("webhook_lag_ledgers", "Ledgers scanned and not sent", label, [(k, w.lag) for k, w in named])
    yield _gauges("webhook_failing", "Whether the last attempt failed", label, [(k, bool(w.error)) for k, w in named])


def _of_markets(markets: Sequence[Market], most_minutes: int) -> Iterator[Metric]:
    label, now = ["market"], datetime.now(UTC)
    scored_at = [([each.id], each.last_success.run_at if each.last_success else None) for each in markets]
    ages = [(k, max(0, int((now - at).total_seconds()))) for k, at in scored_at if at]
    stale = [(k, health_of([stale_minutes(at, now)], most_minutes, 1) != "healthy") for k, at in scored_at]
    failing = [([each.id], each.last_run.status == "failed") for each in markets if each.last_run]
    yield _gauges("market_age_seconds", "Time since its last successful run", label, ages)
    yield _gauges("market_stale", "Whether its score is old or missing", label, stale)
    yield _gauges("market_failing", "Whether its last run failed", label, failing)


def _counters(name: str, meaning: str, labels: Sequence[str], counts: Mapping[str, float]) -> Metric:
    """A count's key holds the values of its labels, with spaces between them."""
    family = CounterMetricFamily(name, meaning, labels=labels)
    for values, count in counts.items():
        family.add_metric(values.rsplit(" ", len(labels) - 1), count)
    return family


def _histogram(name: str, meaning: str, labels: Sequence[str], counters: Counters, stored: Name) -> Metric:
    series: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict, {} if labels else {(): {}})
    for key, amount in counters[stored].items():
        *values, bucket = key.rsplit(" ", len(labels))
        series[tuple(values)][bucket] = amount
    family = HistogramMetricFamily(name, meaning, labels=labels)
    for named, amounts in series.items():
        family.add_metric(named, [(bound, amounts.get(bound, 0)) for bound in BUCKETS[stored]], amounts.get(SUM, 0))
    return family


def _gauge(name: str, meaning: str, value: int | None) -> Metric:
    return _gauges(name, meaning, [], [([], value)])


def _gauges(name: str, meaning: str, labels: Sequence[str], samples: Iterable[tuple[list[str], int | None]]) -> Metric:
    """A value that is not known is left out, never given as 0."""
    family = GaugeMetricFamily(f"ledgerfold_{name}", meaning, labels=labels)
    for values, value in samples:
        if value is not None:
            family.add_metric(values, value)
    return family
