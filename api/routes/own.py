"""The routes that users declare on their projections."""

import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from types import NoneType
from typing import Any, Union, get_args, get_origin

import msgspec
from litestar import Response, Router, get
from litestar.handlers import HTTPRouteHandler
from msgspec import Struct, defstruct

from ledgerfold.api import cells
from ledgerfold.api.backend import HttpRequest, backend_of, json_response, state_of
from ledgerfold.api.bodies import Kept
from ledgerfold.api.errors import ApiError
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import ADDRESS, CONTRACT, LIMIT, Parameter, query_of, where
from ledgerfold.api.routes.models import deployment_of
from ledgerfold.indexer.stellar.values import Kind
from ledgerfold.readmodel.declarations import JSON, NUMBER, DeclarationError, Option, options_of
from ledgerfold.readmodel.nested import as_json
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.reading import BuildReader
from ledgerfold.readmodel.routes import Argument, Route


def handlers(projections: Sequence[Projection], built_in: Sequence[Any]) -> list[HTTPRouteHandler]:
    routes = [(projection, route) for projection in projections for route in projection.routes]
    taken = [each.path for each in Router("/", route_handlers=built_in).routes] if routes else []
    shapes: dict[str, Route] = {}
    for _, route in routes:
        if clash := next((path for path in taken if _overlap(route.path, path)), None):
            raise DeclarationError(f"{route.declared_at}: {route.path} clashes with the built-in route {clash}.")
        if (other := shapes.setdefault(re.sub(r"\{\w+\}", "{}", route.path), route)) is not route:
            raise DeclarationError(f"{route.declared_at}: {route.path} clashes with the route at {other.declared_at}.")
    return [_handler(projection, route) for projection, route in routes]


def _overlap(own: str, built_in: str) -> bool:
    """Whether any URL fits both."""
    ours, theirs = built_in.split("/"), own.split("/")
    if built_in.endswith(":path}"):
        theirs = theirs[: len(ours)]
    return len(ours) == len(theirs) and all(a == b or "{" in a + b for a, b in zip(ours, theirs, strict=True))


def _handler(projection: Projection, route: Route) -> HTTPRouteHandler:
    parameters, tables = list(map(_parameter, route.arguments)), projection.tables

    async def answer(request: HttpRequest) -> Response[bytes]:
        query = query_of(request.scope)
        given = {
            each.name: each.check(request.path_params[each.name]) if each.place == "path" else each.read(query)
            for each in parameters
        }
        wanted, state = CONTRACT.read(query), await state_of(request)
        contract, build = deployment_of(state.coverage, projection.name, wanted), state.build(projection.name)
        if not build or build.tables != tables:
            raise ApiError(503, f"The tables of {projection.name} are not built yet.", headers={"retry-after": "1"})
        reader = BuildReader(backend_of(request).reads, build, contract)
        found = await route.function(reader, **{name: value for name, value in given.items() if value is not None})
        if found is None:
            raise ApiError(404, "Nothing was found.")
        return json_response(msgspec.Raw(as_json(found, route.returns)))

    return get(route.path.replace("}", ":str}"), kept=Kept.UNTIL_REVISION)(answer)


def _parameter(argument: Argument) -> Parameter[Any]:
    option = next(each for each in options_of(argument.annotation) if each.type is not NoneType)
    rule: Parameter[Any] = cells.column_parameter(argument.column)
    if Kind.ADDRESS in option.marks:
        rule = ADDRESS
    elif option.only:
        allowed, parse = option.only, rule.parse
        is_allowed = where(lambda text: parse(text) in allowed)
        expected = " or ".join(map(str, allowed))
        rule = replace(rule, expected=expected, parse=lambda text: parse(is_allowed(text)), schema={"enum": allowed})
    elif argument.column.name == LIMIT.name and option.type is int:
        rule = replace(LIMIT, schema={key: value for key, value in LIMIT.schema.items() if key != "default"})
    place = "path" if argument.in_path else "query"
    return replace(rule, name=argument.column.name, place=place, required=argument.required)


def operations(projections: Sequence[Projection]) -> Iterator[Operation]:
    for projection in projections:
        for route in projection.routes:
            summary = (inspect.getdoc(route.function) or route.function.__name__).splitlines()[0]
            try:
                answer = _either([_wire(each) for each in options_of(route.returns) if each.type is not NoneType])
                msgspec.json.schema(answer)
            except (TypeError, NameError) as error:
                raise DeclarationError(f"{route.declared_at}: what it returns cannot be JSON: {error}") from None
            yield Operation(route.path, summary, answer, (*map(_parameter, route.arguments), CONTRACT), projection.name)


def _either(types: Sequence[Any]) -> Any:
    return Union[tuple(types)]  # noqa: UP007


def _wire(option: Option, inside: tuple[Any, ...] = ()) -> Any:
    """The type that `as_json` turns this one into."""
    declared, arguments = option.type, get_args(option.type)
    if JSON in option.marks or declared in inside:
        return Any
    if declared is bytes or (declared is int and NUMBER not in option.marks):
        return str
    if get_origin(declared) is list:
        return list[_wire_of(arguments[0], inside)]  # type: ignore[misc]
    if get_origin(declared) is dict and options_of(arguments[0])[0].type is str:
        return dict[str, _wire_of(arguments[1], inside)]  # type: ignore[misc]
    if get_origin(declared) in (dict, tuple):
        return list[Any]
    if isinstance(declared, type) and issubclass(declared, Struct):
        config = declared.__struct_config__
        if config.array_like or config.tag is not None:
            return list[Any]
        fields = msgspec.structs.fields(declared)
        return _struct(declared, tuple((f.name, f.encode_name, _wire_of(f.type, (*inside, declared))) for f in fields))
    return declared


def _wire_of(annotation: Any, inside: tuple[Any, ...]) -> Any:
    return _either([_wire(each, inside) for each in options_of(annotation)])


@cache  # so that the document has each struct once
def _struct(declared: type, fields: tuple[tuple[str, str, Any], ...]) -> type[Struct]:
    typed, renamed = [(name, wire) for name, _, wire in fields], {name: encoded for name, encoded, _ in fields}
    return defstruct(declared.__name__, typed, rename=renamed, module=declared.__module__)
