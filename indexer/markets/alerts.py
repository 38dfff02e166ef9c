"""When a streak of failures deserves an alert, and how the alert reads."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from ledgerfold.indexer.markets.observations import Failed, Observation

_LONGEST_TEXT = 2000  # Discord's limit
_CUT = "\n… (cut short)"


class Alert(Struct, rename="camel"):
    kind: Literal["failing", "recovered"]
    protocol_id: str
    protocol_name: str
    consecutive_failures: int
    exact: bool  # false if the streak may reach back further than was read
    first_failure_at: str
    last_failure_at: str
    latest_error: str
    distinct_errors: list[str]


class Failure(NamedTuple):
    at: datetime
    error: str


def window(threshold: int) -> int:
    """How many of a market's newest runs `alert_for` needs."""
    return max(threshold + 2, 20)


def alert_for(name: str, runs: Sequence[Observation], threshold: int) -> Alert | None:
    """`runs` are newest first. No counter is kept: the log alone says whether the newest run changed anything."""
    if len(streak := _streak(runs)) == threshold:
        return about("failing", runs[0].market, name, streak)
    if not streak and len(ended := _streak(runs[1:])) >= threshold:
        return about("recovered", runs[0].market, name, ended, exact=len(ended) < window(threshold) - 1)
    return None


def about(
    kind: Literal["failing", "recovered"], subject: str, name: str, streak: Sequence[Failure], *, exact: bool = True
) -> Alert:
    """`streak` is newest first."""
    errors = list(dict.fromkeys(each.error for each in streak))
    return Alert(kind, subject, name, len(streak), exact, _time(streak[-1].at), _time(streak[0].at), errors[0], errors)


def rehearsal(threshold: int) -> Alert:
    now, error = datetime.now(UTC), "This is a test of the alert webhook. No market is failing."
    streak = [Failure(now - timedelta(minutes=5 * back), error) for back in range(threshold)]
    return about("failing", "alert-test", "Alert test", streak)


def message(alerts: Sequence[Alert]) -> bytes:
    """Slack shows `text`, and Discord `content`."""
    text = "\n\n".join(map(_block, alerts))
    # Discord counts UTF-16 units.
    if len(units := text.encode("utf-16-le")) > 2 * _LONGEST_TEXT:
        text = units[: 2 * (_LONGEST_TEXT - len(_CUT))].decode("utf-16-le", errors="ignore") + _CUT
    return msgspec.json.encode({"text": text, "content": text, "alerts": alerts})


def _streak(runs: Sequence[Observation]) -> list[Failure]:
    failed = takewhile(lambda run: isinstance(run, Failed), runs)
    return [Failure(run.run_at, run.error.message) for run in failed if isinstance(run, Failed)]


def _time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _block(alert: Alert) -> str:
    span = datetime.fromisoformat(alert.last_failure_at) - datetime.fromisoformat(alert.first_failure_at)
    count = f"{alert.consecutive_failures}{'' if alert.exact else '+'}"
    streak = f"{count} failed {'run' if count == '1' else 'runs in a row'}, over {span // timedelta(minutes=1)} min"
    state = "is failing:" if alert.kind == "failing" else "has recovered after"
    lines = [f"{alert.protocol_name} ({alert.protocol_id}) {state} {streak}.", f"Latest error: {alert.latest_error}"]
    if alert.kind == "failing":
        lines += [f"First failure: {alert.first_failure_at}", f"Last failure: {alert.last_failure_at}", "Errors seen:"]
        lines += [f"- {error}" for error in alert.distinct_errors]
    # An error may quote a contract, which must not be able to ping a channel with @everyone or <!here>.
    return "\n".join(lines).replace("@", "@\u200b").replace("<", "<\u200b")
