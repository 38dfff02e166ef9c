"""A 400 whose `details` name each thing that is wrong with a request."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from ledgerfold.api.backend import HttpRequest
from ledgerfold.api.errors import ApiError, Error
from ledgerfold.api.parameters import Parameter, query_of


class Flaw(Struct):
    field: str
    message: str


class Flawed(Error):
    details: list[Flaw]


def refusal(*flaws: Flaw) -> ApiError:
    return ApiError(400, " ".join(each.message for each in flaws), code="VALIDATION_FAILED", details={"details": flaws})


def read_all(request: HttpRequest, parameters: Sequence[Parameter[Any]]) -> list[Any]:
    """Their values, in order."""
    values, flaws, query = [], [], query_of(request.scope)
    for each in parameters:
        try:
            values.append(each.check(request.path_params[each.name]) if each.place == "path" else each.read(query))
        except ApiError as error:
            flaws.append(Flaw(each.name, str(error)))
    if flaws:
        raise refusal(*flaws)
    return values
