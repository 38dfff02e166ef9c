"""Declaring a route of the user's own, and what it reads its projection's tables with."""

import inspect
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Protocol, TypeVar, get_type_hints

from msgspec import Struct

from ledgerfold.readmodel.columns import Column
from ledgerfold.readmodel.declarations import DeclarationError
from ledgerfold.readmodel.tables import Row, column_of

R = TypeVar("R", bound=Row)
S = TypeVar("S", bound=Struct)

_PATH = re.compile(r"(/([A-Za-z0-9_-][A-Za-z0-9_.-]*|\{[A-Za-z_][A-Za-z0-9_]*\}))+")


class Reader(Protocol):
    """One deployment's rows, in the live build."""

    async def find(self, row_type: type[R], /, *, limit: int = 100, **equal: object) -> list[R]:
        """The rows with these values, in key order, through the key or an index. None is found by a scan."""

    async def sql(self, into: type[S], query: str, /, **values: object) -> list[S]:
        """One `select`, whose columns are named as the fields of `into`. Each value is bound to its `%(name)s`."""


class Argument(NamedTuple):
    column: Column  # it is written in a URL as such a column is
    annotation: Any
    required: bool
    in_path: bool


class Route(NamedTuple):
    path: str
    function: Callable[..., Awaitable[object]]
    arguments: tuple[Argument, ...]
    returns: Any
    declared_at: str


def route_of(path: str, function: Callable[..., Awaitable[object]], declared_at: str) -> Route:
    owner, hints = f"Route {function.__name__}", get_type_hints(function, include_extras=True)
    if not _PATH.fullmatch(path):
        raise DeclarationError(f"{owner}: {path!r} is not a path such as /holders/{{address}}.")
    parameters, in_path = list(inspect.signature(function).parameters.values()), re.findall(r"\{(\w+)\}", path)
    if not (inspect.iscoroutinefunction(function) and parameters and hints.get(parameters[0].name) is Reader):
        raise DeclarationError(f"{owner}: it must be an `async def` whose first parameter is a Reader.")
    names = [each.name for each in parameters[1:]]
    if untyped := [name for name in (*names, "return") if name not in hints]:
        raise DeclarationError(f"{owner}: its {untyped[0]} needs a type.")
    if any(each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) for each in parameters[1:]):
        raise DeclarationError(f"{owner}: each parameter after the Reader is passed by its name.")
    if unmatched := [name for name in in_path if name not in names or in_path.count(name) > 1]:
        raise DeclarationError(f"{owner}: {{{unmatched[0]}}} must stand once in the path, and be a parameter.")
    if taken := {*names} & {"contract", "minLedger"}:
        raise DeclarationError(f"{owner}: every route takes {min(taken)!r} already. Choose another name.")
    arguments = tuple(
        Argument(column_of(owner, name, hints[name]), hints[name], each.default is each.empty, name in in_path)
        for name, each in zip(names, parameters[1:], strict=True)
    )
    return Route(path, function, arguments, hints["return"], declared_at)
