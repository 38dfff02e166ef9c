"""The OpenAPI document, made from the same parameters and types that the routes use."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import msgspec

from ledgerfold.api.errors import Error, NotReached
from ledgerfold.api.keys import Scope
from ledgerfold.api.parameters import MIN_LEDGER, Parameter, Schema

_JSON = "application/json"
_ABOUT = (
    "The DAO routes and the probes also answer under `/frontend`. Only those whose answer differs are listed twice."
)
_SIGNATURE = {
    "type": "apiKey",
    "in": "header",
    "name": "Authorization",
    "description": "`StellarSignature <address>:<signature>:<nonce>`, with a nonce from /api/auth/challenge.",
}
_KEY = {"type": "http", "scheme": "bearer", "description": "A token from the server's `API_KEYS`."}
_SECRET = {"type": "http", "scheme": "bearer", "description": "The server's `RISK_CRON_SECRET`."}
_SCHEMES = {"signature": _SIGNATURE, "key": _KEY, "secret": _SECRET}


class Operation(NamedTuple):
    path: str
    summary: str
    response: Any  # the type of its body
    parameters: Sequence[Parameter[Any]] = ()
    tag: str = "events"
    media_type: str = _JSON
    method: str = "get"
    body: Any = None  # the type of the request's body
    signed: bool = False
    scope: Scope | None = None  # that its key must have
    others: Mapping[int, Any] = MappingProxyType({})  # the type of the body, for each status that has no `Error`
    error: Any = Error  # and for all the rest
    bearer: bool = False  # whether it takes a token of its own


def document(operations: Sequence[Operation]) -> Schema:
    used = (kind for each in operations for kind in (each.response, each.body, each.error, *each.others.values()))
    types = list(dict.fromkeys([Error, NotReached, *used]))
    schemas, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(types, schemas, strict=True))
    paths: Schema = {}
    for each in operations:
        paths.setdefault(each.path, {})[each.method] = _operation(each, schema_of)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Ledgerfold", "version": "1", "description": _ABOUT},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": _SCHEMES},
    }


def _operation(operation: Operation, schema_of: Mapping[Any, Schema]) -> Schema:
    def content(description: str, *bodies: Any, media_type: str = _JSON) -> Schema:
        schema = {"anyOf": [schema_of[each] for each in bodies]} if len(bodies) > 1 else schema_of[bodies[0]]
        return {"description": description, "content": {media_type: {"schema": schema}}}

    described: Schema = {
        "summary": operation.summary,
        "tags": [operation.tag],
        "parameters": [_parameter(parameter) for parameter in operation.parameters],
        "responses": {
            "200": content("The answer", operation.response, media_type=operation.media_type),
            **{str(status): content("Another outcome", body) for status, body in operation.others.items()},
            "default": content("The request was refused, or failed", operation.error),
        },
    }
    if operation.method == "get":
        described["parameters"].append(_parameter(MIN_LEDGER))
        # That parameter is read before the route is, so these are besides what the route gives with the same status.
        for status, description, body in (
            (400, "A parameter is wrong", operation.error),
            (503, "`minLedger` was not reached, or the server is not ready", NotReached),
        ):
            described["responses"][str(status)] = content(
                description, *dict.fromkeys([body, operation.others.get(status, operation.error)])
            )
    if operation.body is not None:
        described["requestBody"] = content("What to do", operation.body)
    if operation.signed:
        described["security"] = [{"signature": []}]
    if operation.bearer:
        described["security"] = [{"secret": []}]
    if operation.scope:
        described["security"] = [{"key": [operation.scope]}]
    return described


def _parameter(parameter: Parameter[Any]) -> Schema:
    return {
        "name": parameter.name,
        "in": parameter.place,
        "required": parameter.required or parameter.place == "path",
        "description": f"Must be {parameter.expected}.",
        "schema": parameter.schema,
    }
