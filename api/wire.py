"""A stored row as the OurDAO and Stenion formats write it."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, lru_cache
from operator import attrgetter, itemgetter
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, get_args

from msgspec import Meta, Struct
from msgspec.structs import fields

Amount: TypeAlias = Annotated[str, Meta(pattern="^-?[0-9]+$", description="In the token's smallest unit.")]
Time: TypeAlias = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]

S = TypeVar("S", bound=Struct)


@lru_cache(maxsize=4096)  # all that happens in a ledger has its time
def timestamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def shown(shape: type[S], row: object, **given: object) -> S:
    """Each field that is not given is the row's own, with amounts and times as text."""
    own, texts, in_order = _plan(shape, *given)
    values = [*own(row), *given.values()]
    for place, text_of in texts:
        if (value := values[place]) is not None:
            values[place] = text_of(value)
    return shape(*in_order(values))


class _Plan(NamedTuple):
    own: Callable[[object], tuple[Any, ...]]
    texts: list[tuple[int, Callable[[Any], str]]]
    in_order: Callable[[list[Any]], tuple[Any, ...]]  # from the row's own, and then those given


@cache
def _plan(shape: type[Struct], *given: str) -> _Plan:
    own = {field.name: (field.type, *get_args(field.type)) for field in fields(shape) if field.name not in given}
    texts: list[tuple[int, Callable[[Any], str]]] = [
        (place, str if Amount in types else timestamp)
        for place, types in enumerate(own.values())
        if Amount in types or Time in types
    ]
    return _Plan(attrgetter(*own), texts, itemgetter(*map([*own, *given].index, shape.__struct_fields__)))
