"""Those that several of these routes take."""

from dataclasses import replace

from ledgerfold.api.dao.forms import address_parameter, number_parameter
from ledgerfold.api.parameters import Parameter, matching

BEFORE = replace(number_parameter("before"), refuses_empty=True)
OWNER = replace(address_parameter("address"), required=True)


def text_parameter(name: str) -> Parameter[str]:
    """For an exact match on anything that Postgres can hold."""
    return Parameter(name, "UTF-8 text with no NUL", matching("[^\0\ud800-\udfff]+"), {"type": "string"})
