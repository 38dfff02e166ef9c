"""A parameter that takes free text."""

from ledgerfold.api.parameters import Parameter, matching


def text_parameter(name: str) -> Parameter[str]:
    """For an exact match on anything that Postgres can hold."""
    return Parameter(name, "UTF-8 text with no NUL", matching("[^\0\ud800-\udfff]+"), {"type": "string"})
