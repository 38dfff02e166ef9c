"""Where spans begin. It imports no library, and makes no span until `scripts/otel.py` gives it a tracer."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer
    from psycopg.sql import Composable

Attributes: TypeAlias = dict[str, str | int]

tracer: "Tracer | None" = None


class _Round:
    def __init__(self) -> None:
        self.is_idle = True
        self.held: list[Callable[[], None]] = []


_round: ContextVar[_Round | None] = ContextVar("round", default=None)


@contextmanager
def span(name: str, known: Mapping[str, str | int] | None = None, *, outgoing: bool = False) -> Iterator[Attributes]:
    """Yields its attributes, to which the block may add. None may hold a secret, or another party's text."""
    attributes = dict(known or {})
    if tracer is None:
        yield attributes
        return
    from opentelemetry.trace import SpanKind

    with tracer.start_as_current_span(name, kind=SpanKind.CLIENT if outgoing else SpanKind.INTERNAL) as current:
        try:
            yield attributes
        finally:
            current.set_attributes(attributes)


def select(query: "Composable") -> AbstractContextManager[object]:
    """For a cursor that its connection did not make, which psycopg's instrumentation never sees."""
    if tracer is not None:
        from opentelemetry.trace import get_current_span

        if get_current_span().is_recording():
            return span("select", {"db.system": "postgresql", "db.statement": query.as_string()}, outgoing=True)
    return nullcontext()


@contextmanager
def unless_idle() -> Iterator[None]:
    """For one round of a loop that mostly finds nothing. Its spans are dropped unless it calls `not_idle`, or fails."""
    token = _round.set(_Round())
    try:
        yield
    except Exception:
        not_idle()
        raise
    finally:
        _round.reset(token)


def not_idle() -> None:
    if current := _round.get():
        current.is_idle = False
        while current.held:
            current.held.pop()()


def when_not_idle(export: Callable[[], None]) -> None:
    if (current := _round.get()) and current.is_idle:
        current.held.append(export)
    else:
        export()
