"""A stored row in its form on the wire."""

from datetime import datetime
from functools import cache
from typing import Annotated, Any, TypeAlias, TypeVar, get_args

from msgspec import Meta, Struct
from msgspec.structs import fields

from ledgerfold.api.dao.forms import timestamp
from ledgerfold.api.errors import ApiError

Amount: TypeAlias = Annotated[str, Meta(pattern="^-?[0-9]+$", description="In the token's smallest unit.")]
Time: TypeAlias = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]

S = TypeVar("S", bound=Struct)
T = TypeVar("T")


def shown(shape: type[S], row: object, **given: object) -> S:
    """Each field that is not given is the row's own, with amounts and times as text."""
    for name, is_amount in _fields_of(shape):
        if name not in given:
            value: Any = getattr(row, name)
            if isinstance(value, datetime):
                value = timestamp(value)
            given[name] = str(value) if is_amount and value is not None else value
    return shape(**given)


@cache
def _fields_of(shape: type[Struct]) -> list[tuple[str, bool]]:
    return [(field.name, Amount in (field.type, *get_args(field.type))) for field in fields(shape)]


def the(found: list[T], noun: str) -> T:
    if not found:
        raise ApiError(404, f"There is no such {noun}.")
    return found[0]
