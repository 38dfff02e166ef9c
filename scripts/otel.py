"""OpenTelemetry's SDK, set up by its own variables. Only a process with OTEL_ENABLED imports this."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.psycopg import PsycopgInstrumentor
from opentelemetry.sdk.resources import PROCESS_PID, SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON, Sampler, SamplingResult
from opentelemetry.trace import Status, get_current_span

from ledgerfold.schema import tracing
from ledgerfold.schema.errors import LedgerfoldError

_FLUSH_FOR = 2.0  # seconds; a process has five to stop


@contextmanager
def exporting() -> Iterator[None]:
    """It starts a thread, so it belongs after any fork."""
    logging.getLogger("opentelemetry.util.re").addFilter(_without_the_header)
    try:
        resource, processor = _resource(), _Processor(OTLPSpanExporter(_whole_endpoint()))
        ours = TracerProvider(resource=resource, shutdown_on_exit=False)
    except ValueError as error:
        raise LedgerfoldError(f"An OTEL_* variable is wrong: {error}") from None
    queries = TracerProvider(_InsideASpan(), resource, shutdown_on_exit=False)
    for provider in (ours, queries):
        provider.add_span_processor(processor)
    PsycopgInstrumentor().instrument(tracer_provider=queries)
    tracing.tracer = ours.get_tracer("ledgerfold")
    try:
        yield
    finally:
        tracing.tracer = None
        PsycopgInstrumentor().uninstrument()
        # The SDK would wait half a minute for a collector that is down.
        flush = threading.Thread(target=ours.shutdown, daemon=True)
        flush.start()
        flush.join(_FLUSH_FOR)


def _resource() -> Resource:
    given = Resource.create({PROCESS_PID: os.getpid()})
    is_unnamed = str(given.attributes[SERVICE_NAME]).startswith("unknown_service")
    return given.merge(Resource({SERVICE_NAME: "ledgerfold"})) if is_unnamed else given


def _whole_endpoint() -> str | None:
    """To the SDK this variable is a base URL. To ourdao-backend it was the whole one, path and all."""
    given = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT", "")
    return given if given.endswith("/v1/traces") and not os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") else None


def _without_the_header(record: logging.LogRecord) -> bool:
    """The SDK quotes a header that it cannot read, and the collector's key is in it."""
    record.args = ("[redacted]",)
    return True


class _InsideASpan(Sampler):
    """Leases and listeners query all day. So does a task that a request began, long after that request."""

    def should_sample(self, parent_context: Context | None, *rest: Any, **named: Any) -> SamplingResult:
        sampler = ALWAYS_ON if get_current_span(parent_context).is_recording() else ALWAYS_OFF
        return sampler.should_sample(parent_context, *rest, **named)

    def get_description(self) -> str:
        return "InsideASpan"


class _Processor(BatchSpanProcessor):
    """Every span leaves through here."""

    def on_end(self, span: ReadableSpan) -> None:
        export = super().on_end
        tracing.when_not_idle(lambda: export(_without_error_text(span)))


def _without_error_text(span: ReadableSpan) -> ReadableSpan:
    """An exception's text can quote a URL or a row. Its class is kept, and the log has the rest."""
    attributes = dict(span.attributes or {})
    if span.events and (raised := span.events[-1].attributes):
        attributes["error.type"] = raised["exception.type"]
    return ReadableSpan(
        name=span.name,
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=attributes,
        kind=span.kind,
        status=Status(span.status.status_code),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
