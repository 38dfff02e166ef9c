"""The OpenAPI document, made from the same parameters and types that the routes use."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from ledgerfold.api.errors import Error
from ledgerfold.api.parameters import Parameter, Schema


class Operation(NamedTuple):
    path: str
    summary: str
    response: Any  # the type of its body
    parameters: Sequence[Parameter[Any]] = ()
    tag: str = "events"
    media_type: str = "application/json"
    unavailable: Any = Error  # the type of its body with status 503


def document(operations: Sequence[Operation]) -> Schema:
    types = list(dict.fromkeys([Error, *(t for each in operations for t in (each.response, each.unavailable))]))
    schemas, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(types, schemas, strict=True))

    def response(description: str, body: Any, media_type: str = "application/json") -> Schema:
        return {"description": description, "content": {media_type: {"schema": schema_of[body]}}}

    return {
        "openapi": "3.1.0",
        "info": {"title": "Ledgerfold", "version": "1"},
        "paths": {
            each.path: {
                "get": {
                    "summary": each.summary,
                    "tags": [each.tag],
                    "parameters": [_parameter(parameter) for parameter in each.parameters],
                    "responses": {
                        "200": response("The answer", each.response, each.media_type),
                        "503": response("Not available now", each.unavailable),
                        "default": response("The request was refused, or failed", Error),
                    },
                }
            }
            for each in operations
        },
        "components": {"schemas": components},
    }


def _parameter(parameter: Parameter[Any]) -> Schema:
    return {
        "name": parameter.name,
        "in": parameter.place,
        "required": parameter.place == "path",
        "description": f"Must be {parameter.expected}.",
        "schema": parameter.schema,
    }
