"""A projection: named, versioned, pure handlers, and the tables that they fill."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Struct

from ledgerfold.readmodel.declarations import DeclarationError, callers_line, options_of
from ledgerfold.readmodel.events import Event
from ledgerfold.readmodel.fingerprint import fingerprint
from ledgerfold.readmodel.routes import Route, route_of
from ledgerfold.readmodel.rows import Rows, Tables
from ledgerfold.readmodel.tables import NAME_RULE, Row, Table, is_name

H = TypeVar("H", bound=Callable[..., None])
A = TypeVar("A", bound=Callable[..., Awaitable[object]])


class Handler(NamedTuple):
    event_type: type[Event]
    function: Callable[..., None]
    takes: tuple[Any, ...]  # after the event: a row type for each `Rows`, or a subclass of `Tables`


class NoSettings(Struct, frozen=True):
    pass


class Projection:
    def __init__(
        self,
        name: str,
        *,
        version: int,
        settings: type[Struct] = NoSettings,
        halts: bool = False,
        rebuilds: bool = False,
    ) -> None:
        """One that `halts` stops before an event that it cannot fold, where another would quarantine it.

        One that `rebuilds` is rebuilt when its code changes under the same version, where another stops the worker.
        That suits one that is installed, whose operator cannot raise its version.
        """
        if type(version) is not int or not 0 <= version < 2**31:
            raise DeclarationError(f"The version of {name!r} is {version!r}, not a whole number such as 1.")
        if not is_name(name):
            raise DeclarationError(f"The projection name {name!r} {NAME_RULE}.")
        if not (isinstance(settings, type) and issubclass(settings, Struct)):
            raise DeclarationError(f"The settings of {name!r} must be a subclass of Struct, with a field for each.")
        self.name, self.version, self.settings, self.halts, self.rebuilds = name, version, settings, halts, rebuilds
        self.handlers: list[Handler] = []
        self.routes: list[Route] = []
        self.declared_at = callers_line()

    def on(self, function: H) -> H:
        """Registers `function(event: SomeEvent, rows: Rows[SomeRow], ...)`. The annotations say all that is needed.

        Where several declared events share a symbol, the first that fits is folded.
        """
        if not inspect.isfunction(function):
            raise DeclarationError("`on` stands bare above a function, whose first parameter's type is its event.")
        hints = get_type_hints(function)
        first, *rest = [hints.get(name) for name in inspect.signature(function).parameters] or [None]
        event_types = [option.type for option in options_of(first)]
        takes = tuple(map(_taken_by, rest))
        if mistake := self._mistake_in(function, event_types, _row_types_in(takes)):
            code = function.__code__
            raise DeclarationError(f"{code.co_filename}:{code.co_firstlineno}: {function.__name__} {mistake}.")
        self.handlers += [Handler(each, function, takes) for each in event_types]
        return function

    def get(self, path: str) -> Callable[[A], A]:
        """Serves `async def function(reader: Reader, parameter: SomeType, ...) -> SomeAnswer` at this path."""
        if not isinstance(path, str):
            raise DeclarationError(f'A route needs its path, as in @{self.name}.get("/holders").')
        declared_at = callers_line()

        def declare(function: A) -> A:
            self.routes.append(route_of(path, function, declared_at))
            return function

        return declare

    def _mistake_in(self, function: Callable[..., None], event_types: list[Any], row_types: list[Any]) -> str | None:
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            return "must be a plain function"
        if any(each.kind > each.POSITIONAL_OR_KEYWORD for each in inspect.signature(function).parameters.values()):
            return "must have no * among its parameters"
        if not all("__decode__" in getattr(each, "__dict__", ()) for each in event_types):
            return "must take first an event that is declared with @event"
        if not all("__table__" in getattr(each, "__dict__", ()) for each in row_types):
            return "must take, after its event, only Tables, or Rows[...] of rows that are declared with @table"
        if any(handler.event_type in event_types for handler in self.handlers):
            return "takes an event that already has a handler"
        every_row_type = {*self.row_types, *row_types}
        if len({each.__table__.name for each in every_row_type}) < len(every_row_type):
            return "takes a table whose name another table has"
        return None

    def handlers_by_symbol(self) -> dict[str | None, list[Handler]]:
        """Those to try for each first topic, longest prefix first. Under None are those for any other."""
        ordered = sorted(self.handlers, key=lambda each: -max(map(len, each.event_type.__prefixes__), default=-1))
        symbols = [None, *(symbol for each in ordered for symbol in each.event_type.__symbols__)]
        found = {
            symbol: [each for each in ordered if symbol in (each.event_type.__symbols__ or [symbol])]
            for symbol in symbols
        }
        return {symbol: handlers for symbol, handlers in found.items() if handlers}

    @property
    def row_types(self) -> tuple[type[Row], ...]:
        return tuple(dict.fromkeys(each for handler in self.handlers for each in _row_types_in(handler.takes)))

    @property
    def tables(self) -> tuple[Table, ...]:
        return tuple(each.__table__ for each in self.row_types)

    def settings_from(self, given: Mapping[str, str]) -> Struct:
        """Raises msgspec.ValidationError. Settings that are meant for another projection are passed over."""
        return msgspec.convert(given, self.settings, strict=False)

    @cached_property
    def fingerprint(self) -> str:
        parts = [part for handler in self.handlers for part in (handler.function, handler.event_type)]
        settings = [] if self.settings is NoSettings else [self.settings]
        return fingerprint([*parts, *self.row_types, *settings], self.halts)


def is_tables(taken: object) -> bool:
    return isinstance(taken, type) and issubclass(taken, Tables)


def _taken_by(annotation: Any) -> Any:
    if get_origin(annotation) is Rows:
        return get_args(annotation)[0]
    return annotation if is_tables(annotation) else None


def _row_types_in(takes: tuple[Any, ...]) -> list[Any]:
    return [each for taken in takes for each in (taken.row_types().values() if is_tables(taken) else [taken])]
