"""How values are written on a page. Each filter gives plain text, which the template then escapes."""

from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal

import msgspec

NOTHING = "\N{EN DASH}"


def number(value: int | float | Decimal | str | None, places: int = 0) -> str:
    """Exact however large, as an i128 needs."""
    return NOTHING if value is None else f"{Decimal(value):,.{places}f}"


def ledger(sequence: int | None) -> str:
    """With no commas: it is a name, which people paste into commands and URLs."""
    return NOTHING if sequence is None else str(sequence)


def moment(value: datetime | str | float) -> datetime:
    """From a datetime, ISO 8601 or Unix seconds."""
    if isinstance(value, int | float):
        return datetime.fromtimestamp(value, UTC)
    return (datetime.fromisoformat(value) if isinstance(value, str) else value).astimezone(UTC)


def utc(value: datetime | str | float | None) -> str:
    return NOTHING if value is None else f"{moment(value):%Y-%m-%d %H:%M:%S} UTC"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def short(text: str, keep: int = 6) -> str:
    return text if len(text) <= 2 * keep + 3 else f"{text[:keep]}…{text[-keep:]}"


def json(value: object, indent: int = -1) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()


FILTERS: dict[str, Callable[..., object]] = {
    each.__name__: each for each in (number, ledger, moment, utc, duration, short, json)
}
