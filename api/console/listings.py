"""What the lists of events and of rows share: a form's fields become the query that the API would be sent."""

from collections.abc import Iterable
from urllib.parse import urlencode

from ledgerfold.api.backend import HttpRequest
from ledgerfold.api.parameters import LIMIT, Query, query_of

ROWS, MOST_ROWS = 25, 100


def asked(request: HttpRequest, names: Iterable[str]) -> Query:
    """A form sends its blank fields too, and they ask for nothing."""
    query = query_of(request.scope)
    return {name: query[name] for name in names if any(query.get(name, ()))}


def sized(query: Query) -> tuple[Query, int]:
    """With the limit that a page is read with."""
    limit = min(LIMIT.read(query) or ROWS, MOST_ROWS)
    return {**query, LIMIT.name: [str(limit)]}, limit


def link(path: str, query: Query, **changes: str | None) -> str:
    """None takes a parameter out."""
    kept = {name: value for name, value in {**query, **changes}.items() if value is not None}
    return f"{path}?{urlencode(kept, doseq=True)}" if kept else path
