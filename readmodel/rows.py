"""The rows of one table, as a handler sees them."""

import functools
from collections.abc import Mapping
from operator import attrgetter
from typing import Any, Generic, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from ledgerfold.readmodel.cache import UNKNOWN, RowCache
from ledgerfold.readmodel.columns import Misfit
from ledgerfold.readmodel.tables import Row

R = TypeVar("R", bound=Row)
S = TypeVar("S")


class Turn:
    """One handler's turn. It works on copies, which are merged when it returns, so one that raises leaves no trace."""

    __slots__ = ("deployment", "drafted", "settings")

    def __init__(self) -> None:
        self.deployment = 0
        self.settings: Any = None
        self.drafted: dict[RowCache, dict[Any, Any]] = {}


class Rows(Generic[R]):
    """Rows are read by whole key, a tuple where it has several columns, and changed by assigning to their fields."""

    def __init__(self, cache: RowCache, turn: Turn) -> None:
        self._cache, self._turn = cache, turn
        self._type: Any = cache.row_type
        self._key = cache.table.key
        self._key_of = attrgetter(*self._key)
        self._creatable = all(f.name in self._key or not f.required for f in msgspec.structs.fields(self._type))

    def get(self, key: Any) -> R | None:
        cache, turn = self._cache, self._turn
        drafts: dict[Any, R | None] = turn.drafted.setdefault(cache, {})
        if key in drafts:
            return drafts[key]
        cache.was_read = True
        row = cache.rows[turn.deployment].get(key, UNKNOWN)
        if row:
            draft: R = row.__copy__()
            drafts[key] = draft
            return draft
        if row is UNKNOWN and not cache.whole:
            cache.missed.add((turn.deployment, key))
        return None

    def __getitem__(self, key: Any) -> R:
        """The row, which is created if it is absent and every field outside the key has a default."""
        return self.get(key) or self._create(key)

    def __contains__(self, key: Any) -> bool:
        return self.get(key) is not None

    def add(self, row: R) -> R:
        """Replaces any row with the same key, without reading it."""
        if type(row) is not self._type:
            raise Misfit(f"{self._cache.table.name}: a row must be a {self._type.__name__}")
        row.last_event = ""  # so that it counts as a change, whether or not the row that it replaces is cached
        self._turn.drafted.setdefault(self._cache, {})[self._key_of(row)] = row
        return row

    def __delitem__(self, key: Any) -> None:
        if getattr(self._type, "__permanent__", False):
            raise Misfit(f"{self._cache.table.name}: its rows cannot be deleted")
        if key in self:
            self._turn.drafted[self._cache][key] = None

    def _create(self, key: Any) -> R:
        if not self._creatable:
            raise LookupError(f"{self._cache.table.name} has no row {key!r}")
        values = key if len(self._key) > 1 else (key,)
        return self.add(self._type(**dict(zip(self._key, values, strict=True))))


class Tables(Generic[S]):
    """For handlers that share many tables: subclass it with a `Rows[...]` attribute for each, and take that."""

    def __init__(self, rows: Mapping[type[Row], Rows[Any]], turn: Turn) -> None:
        self._turn = turn
        vars(self).update({name: rows[row_type] for name, row_type in self.row_types().items()})

    @classmethod
    @functools.cache  # resolving annotations takes longer than folding a hundred events
    def row_types(cls) -> Mapping[str, type[Row]]:
        return {name: get_args(hint)[0] for name, hint in get_type_hints(cls).items() if get_origin(hint) is Rows}

    @property
    def settings(self) -> S:
        """What the operator has set for this deployment, as the projection's `settings` type."""
        settings: S = self._turn.settings
        return settings
