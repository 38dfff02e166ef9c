"""The write-behind cache of one table, with a journal so that a pass over some events can be undone."""

from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeAlias

from ledgerfold.readmodel.columns import Misfit
from ledgerfold.readmodel.tables import Row

# A deployment, and a row's key within it.
Key: TypeAlias = tuple[int, Any]

# The cache cannot say whether the row is stored. None, by contrast, means that it is known not to be.
UNKNOWN: Any = False


class Changes(NamedTuple):
    rows: dict[Key, Row | None]  # None for one that was deleted
    likely_stored: bool  # whether to expect some of their keys in the table already


class RowCache:
    def __init__(self, row_type: type[Row], *, whole: bool) -> None:
        self.row_type, self.table = row_type, row_type.__table__
        self.rows: dict[Key, Any] = {}  # a row is replaced, never changed, so it can be written while folding goes on
        self.whole = whole  # while the cache holds the whole table, a miss means absent
        self.missed: set[Key] = set()
        self.was_read = False
        self.changed: dict[Key, Row | None] = {}
        self._keys: list[Key] = []
        self._before: list[Any] = []
        self._after: list[Any] = []

    def miss(self, deployment: int, key: Any) -> None:
        self.was_read = True
        if not self.whole:
            self.missed.add((deployment, key))

    def merge(self, deployment: int, drafts: dict[Any, Any]) -> None:
        rows = self.rows
        for key, row in drafts.items():
            key = (deployment, key)
            before = rows.get(key, UNKNOWN)
            if before is UNKNOWN or row != before:
                rows[key] = row
                self._keys.append(key)
                self._before.append(before)
                self._after.append(row)

    @property
    def mark(self) -> int:
        """A place in the journal."""
        return len(self._keys)

    def undo(self, mark: int) -> None:
        while len(self._keys) > mark:
            key, before, _ = self._keys.pop(), self._before.pop(), self._after.pop()
            if before is UNKNOWN:
                del self.rows[key]
            else:
                self.rows[key] = before

    def check(self, mark: int) -> None:
        """Raises Misfit unless every version of a row written since the mark can be stored.

        Every version, not only the last: otherwise the outcome would depend on where a batch ends.
        """
        table, keys, rows = self.table, self._keys[mark:], self._after[mark:]
        if not all(rows):
            keys, rows = [key for key, row in zip(keys, rows, strict=True) if row], list(filter(None, rows))
        if not rows:
            return
        try:
            if set(map(type, rows)) != {self.row_type}:
                raise Misfit(f"a row must be a {self.row_type.__name__}")
            for column in table.columns:
                indexed = column.name in table.key or column.name in table.indexes
                column.check(list(map(attrgetter(column.name), rows)), indexed=indexed)
            if list(map(attrgetter(*table.key), rows)) != list(map(itemgetter(1), keys)):
                raise Misfit("a row's key cannot change")
        except Misfit as misfit:
            raise Misfit(f"{table.name}: {misfit}") from None

    def keep(self) -> None:
        """Empties the journal: what it holds can no longer be undone."""
        self.changed.update(zip(self._keys, self._after, strict=True))
        self._keys, self._before, self._after = [], [], []

    def take_changes(self) -> Changes:
        """Each changed row once, however often it changed."""
        changes, self.changed = Changes(self.changed, likely_stored=self.was_read), {}
        return changes

    def evict(self) -> None:
        """Keeps only what is yet to be written."""
        self.rows = dict(self.changed)
        self.whole = False
