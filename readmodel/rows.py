"""The rows of one table, as a handler sees them."""

from operator import attrgetter
from typing import Any, Generic, TypeVar

import msgspec

from ledgerfold.readmodel.cache import UNKNOWN, RowCache
from ledgerfold.readmodel.tables import Row

R = TypeVar("R", bound=Row)


class Rows(Generic[R]):
    """Rows are read by whole key, a tuple where it has several columns, and changed by assigning to their fields.

    A handler works on copies, which are merged when it returns. So one that raises leaves no trace.
    """

    def __init__(self, cache: RowCache) -> None:
        self._cache = cache
        self._type: Any = cache.row_type
        self._key = cache.table.key
        self._key_of = attrgetter(*self._key)
        self._creatable = all(f.name in self._key or not f.required for f in msgspec.structs.fields(self._type))
        self._deployment = 0
        self._drafts: dict[Any, R | None] = {}

    def get(self, key: Any) -> R | None:
        drafts = self._drafts
        if key in drafts:
            return drafts[key]
        row = self._cache.rows.get((self._deployment, key), UNKNOWN)
        if row is None:
            return None
        if row is UNKNOWN:
            self._cache.miss(self._deployment, key)
            return None
        draft: R = row.__copy__()
        drafts[key] = draft
        return draft

    def __getitem__(self, key: Any) -> R:
        """The row, which is created if it is absent and every field outside the key has a default."""
        row = self.get(key)
        if row is None:
            if not self._creatable:
                raise LookupError(f"{self._cache.table.name} has no row {key!r}")
            values = key if len(self._key) > 1 else (key,)
            row = self.add(self._type(**dict(zip(self._key, values, strict=True))))
        return row

    def __contains__(self, key: Any) -> bool:
        return self.get(key) is not None

    def add(self, row: R) -> R:
        """Replaces any row with the same key, without reading it."""
        self._drafts[self._key_of(row)] = row
        return row

    def __delitem__(self, key: Any) -> None:
        self._cache.was_read = True
        if key in self:
            self._drafts[key] = None
