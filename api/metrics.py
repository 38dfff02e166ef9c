"""The status as Prometheus metrics. Only the counts of streams differ from one process to another."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from ledgerfold.api.streams import Streams
from ledgerfold.readmodel.status import Status
from ledgerfold.schema.counters import BUCKETS, SUM, Counters


class Reading(Collector):
    def __init__(self, streams: Streams, stored: tuple[Status, Counters] | None) -> None:
        self._streams, self._stored = streams, stored

    def collect(self) -> Iterator[Metric]:
        yield _gauge("database_up", "Whether the status could be read", self._stored is not None)
        yield from _of_streams(self._streams)
        if self._stored:
            status, counters = self._stored
            yield from _of_log(status)
            yield from _of_projections(status)
            yield from _of_webhooks(status)
            yield from _of_counters(counters)
            yield from _of_archive(counters)


def _of_counters(counters: Counters) -> Iterator[Metric]:
    retries, seconds = counters["rate_limit_retries"], counters["rebuild_seconds"]
    outcomes = {"replayed": 0, "still_failing": 0, "already_resolved": 0, **counters["replay_outcomes"]}
    buckets = [(bound, seconds.get(bound, 0)) for bound in BUCKETS]
    yield _counters("ourdao_rpc_rate_limit_retries", "Polls retried after HTTP 429", "operation", retries)
    yield _counters("ourdao_replay_outcomes", "Quarantined events that were tried again", "outcome", outcomes)
    yield CounterMetricFamily("ourdao_reindex_runs", "Rebuilds finished, of any projection", buckets[-1][1])
    yield HistogramMetricFamily("ourdao_reindex_duration_seconds", "Time a rebuild took", buckets, seconds.get(SUM, 0))


def _of_archive(counters: Counters) -> Iterator[Metric]:
    name, lost = "external_source_responses", {"dropped": 0, "failed": 0, **counters["responses_lost"]}
    archived = CounterMetricFamily(f"{name}_archived", "Upstream replies archived", labels=["source", "outcome"])
    for source_and_outcome, count in counters["responses_archived"].items():
        archived.add_metric(source_and_outcome.rsplit(" ", 1), count)
    yield archived
    yield CounterMetricFamily(f"{name}_pruned", "Expired replies deleted", sum(counters["responses_pruned"].values()))
    yield _counters(f"{name}_lost", "Replies that could not be archived", "reason", lost)


def _of_streams(streams: Streams) -> Iterator[Metric]:
    """The `ourdao_` names are those that dashboards for ourdao-backend ask for."""
    for now, ever in (("ledgerfold_streams", "ledgerfold_streams_opened"), ("ourdao_sse_connections",) * 2):
        yield GaugeMetricFamily(now, "Streams open on this process", streams.open)
        yield CounterMetricFamily(ever, "Streams opened on this process", streams.opened)
    yield _counters("ourdao_sse_messages", "Frames sent on /api/stream", "event_type", streams.frames_sent)


def _of_log(status: Status) -> Iterator[Metric]:
    yield _gauge("worker_alive", "Whether a worker is running", status.worker_alive)
    yield _gauge("reorg_halted", "Whether a reorg has halted indexing", status.reorg is not None)
    yield _gauge("latest_ledger", "The node's tip, when last heard", status.latest_ledger)
    yield _gauge("folded_ledger", "The last ledger that every projection has folded whole", status.folded_ledger)
    label, polled = ["contract"], [([each.contract_id], each) for each in status.polled]
    yield _gauges("scanned_ledger", "The last ledger scanned whole", label, [(k, c.to_ledger) for k, c in polled])
    yield _gauges("lag_ledgers", "Ledgers from the last scanned to the tip", label, [(k, c.lag) for k, c in polled])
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


def _counters(name: str, meaning: str, label: str, counts: Mapping[str, float]) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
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
