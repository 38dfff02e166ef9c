"""Declaring a read model's tables."""

import inspect
import re
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any, ClassVar, Self, TypeVar

import msgspec
from msgspec import Struct

from ledgerfold.readmodel.columns import TYPES, Column, Misfit, TypeName
from ledgerfold.readmodel.declarations import JSON, NUMBER, DeclarationError, options_of, untyped_field_in

_MAX_KEY_COLUMNS = 4
_RESERVED = ("deployment", "first_event", "last_event", "from_values", "untraced")  # every table or row has these
_SYSTEM = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")  # and Postgres adds these
_PARAMETERS = ("contract", "cursor", "limit", "order")  # a filter on such a column could not be told from these


class Table(Struct, frozen=True):
    """A table's layout. It is stored with each build."""

    name: str
    columns: tuple[Column, ...]
    key: tuple[str, ...]
    indexes: tuple[str, ...] = ()  # each is one column, followed by the key so that it pages in key order

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    @property
    def filters(self) -> tuple[str, ...]:
        """The columns that an index can look up."""
        return (self.key[0], *self.indexes)


class Row(Struct, kw_only=True, gc=False):
    """The base of a table's row. Its fields hold immutable values, so that a shallow copy is a whole one."""

    __table__: ClassVar[Table]

    # The ids of the event that added the row and of the last that changed it. The fold sets them.
    first_event: str = ""
    last_event: str = ""

    @classmethod
    def from_values(cls, values: Sequence[Any]) -> Self:
        """Takes one for each column, in order."""
        return cls(**dict(zip(cls.__struct_fields__, values, strict=True)))

    def untraced(self) -> Self:
        """A copy without the ids of its events, to compare with a row that is written out in a test."""
        return msgspec.structs.replace(self, first_event="", last_event="")


R = TypeVar("R", bound=Row)


def table(name: str, *, key: str | tuple[str, ...], indexes: Sequence[str] = ()) -> Callable[[type[R]], type[R]]:
    def declare(row_type: type[R]) -> type[R]:
        owner = f"Table {row_type.__qualname__}"
        if not issubclass(row_type, Row):
            raise DeclarationError(f"{owner}: it must be a subclass of Row.")
        if isinstance(indexes, str):
            raise DeclarationError(f"{owner}: indexes is a list, as in indexes=[{indexes!r}].")
        if row_type.__struct_config__.frozen or row_type.__struct_config__.array_like:
            raise DeclarationError(f"{owner}: a row can be neither frozen nor array_like.")
        columns = tuple(column_of(owner, field.name, field.type) for field in msgspec.structs.fields(row_type))
        key_columns = (key,) if isinstance(key, str) else tuple(key)
        row_type.__table__ = Table(name, columns, key_columns, tuple(dict.fromkeys(indexes)))
        if mistake := untyped_field_in(row_type) or _mistake_in(row_type):
            raise DeclarationError(f"{owner}: {mistake}.")
        return row_type

    return declare


def is_name(text: str) -> bool:
    """Whether it can stand in SQL and in a URL as it is."""
    return bool(re.fullmatch("[a-z][a-z0-9_]{0,39}", text))


NAME_RULE = "must be 1 to 40 lower-case letters, digits and underscores, starting with a letter"


def _mistake_in(row_type: type[Row]) -> str | None:
    table = row_type.__table__
    names = [column.name for column in table.columns]
    declared = {name for each in row_type.__mro__ if each is not Row for name in inspect.get_annotations(each)}
    for name in (table.name, *names):
        if not is_name(name):
            return f"the name {name!r} {NAME_RULE}"
    if not 1 <= len(table.key) <= _MAX_KEY_COLUMNS:
        return f"a key has 1 to {_MAX_KEY_COLUMNS} columns"
    for name in (*table.key, *table.indexes):
        if name not in names:
            return f"it has no field {name!r}; its fields are {', '.join(names)}"
    if taken := {*declared, *table.key, *table.indexes} & {*_RESERVED, *_SYSTEM} | {*table.filters} & {*_PARAMETERS}:
        return f"the name {min(taken)!r} is reserved"
    if len(set(table.key)) < len(table.key):
        return "its key names a column twice"
    if any(table.column(name).type == "json" for name in (*table.key, *table.indexes)):
        return "a Json column cannot be in a key or an index"
    if any(table.column(name).nullable for name in table.key):
        return "a key column cannot be None"
    for column, field in zip(table.columns, msgspec.structs.fields(row_type), strict=True):
        try:
            column.check([] if field.default is msgspec.NODEFAULT else [field.default], indexed=False)
        except Misfit as misfit:
            return f"the default of {misfit}"
    return None


def column_of(owner: str, name: str, annotation: Any) -> Column:
    if inspect.ismemberdescriptor(annotation):
        raise DeclarationError(
            f"{owner}: the type of {name} is hidden by the field `{annotation.__name__}`, as happens from Python 3.14. "
            "Rename that field, or import the type under another name."
        )
    options = options_of(annotation)
    types: set[TypeName] = {
        type_name
        for option in options
        for type_name, column_type in TYPES.items()
        if column_type.python is option.type
        and all((type_name == mark) == (mark in option.marks) for mark in (NUMBER, JSON))
    }
    if len(types) != 1 or any(option.type not in (NoneType, TYPES[min(types)].python) for option in options):
        raise DeclarationError(
            f"{owner}: {name} is {annotation}, but a column is one of "
            "int, Number, float, bool, str, bytes, datetime, date and Json, optionally with None."
        )
    return Column(name, types.pop(), nullable=any(option.type is NoneType for option in options))
