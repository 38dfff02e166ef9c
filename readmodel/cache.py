"""The write-behind cache of one table, with a journal so that a pass over some events can be undone."""

from collections import defaultdict
from collections.abc import Mapping
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeAlias

from msgspec.structs import astuple

from ledgerfold.readmodel.columns import Misfit
from ledgerfold.readmodel.tables import Row

# A deployment, and a row's key within it.
Key: TypeAlias = tuple[int, Any]

# The cache cannot say whether the row is stored. None, by contrast, means that it is known not to be.
UNKNOWN: Any = False


class Changes(NamedTuple):
    """Each changed row once, however often it changed."""

    rows: Mapping[int, Mapping[Any, Row | None]]  # by deployment and key; None for one that was deleted
    likely_stored: bool  # whether to expect some of these keys in the table already


class RowCache:
    def __init__(self, row_type: type[Row], *, whole: bool) -> None:
        self.row_type, self.table = row_type, row_type.__table__
        # By deployment and key. A row is replaced, never changed, so it can be written while folding goes on.
        self.rows: defaultdict[int, dict[Any, Any]] = defaultdict(dict)
        self.whole = whole  # while the cache holds the whole table, a miss means absent
        self.was_read = False
        self.missed: set[Key] = set()
        self.journal: list[tuple[int, Any, Any, Any]] = []  # deployment, key, the row before and the row after
        self._changed: defaultdict[int, dict[Any, Any]] = defaultdict(dict)
        self._written_by_handlers = self.table.columns[:-1]  # all but `last_event`

    @property
    def size(self) -> int:
        return sum(map(len, self.rows.values()))

    @property
    def unwritten(self) -> int:
        return sum(map(len, self._changed.values()))

    def supply(self, found: Mapping[Key, Row]) -> None:
        """Answers the misses. One that was not found is known to be absent."""
        for deployment, key in self.missed:
            self.rows[deployment][key] = found.get((deployment, key))
        self.missed.clear()

    def supply_whole(self, stored: Mapping[Key, Row]) -> None:
        for (deployment, key), row in stored.items():
            self.rows[deployment].setdefault(key, row)
        self.missed.clear()
        self.whole = True

    def merge(self, deployment: int, drafts: dict[Any, Any], event_id: str) -> None:
        rows, changed = self.rows[deployment], self._changed[deployment]
        for key, row in drafts.items():
            before = rows.get(key, UNKNOWN)
            if before is UNKNOWN or row != before:
                if row:
                    row.first_event, row.last_event = row.first_event or event_id, event_id
                rows[key] = changed[key] = row
                self.journal.append((deployment, key, before, row))

    def undo(self, mark: int) -> None:
        """Goes back to when the journal had this length. A row stays marked as changed, which does no harm."""
        while len(self.journal) > mark:
            deployment, key, before, _ = self.journal.pop()
            for rows in (self.rows[deployment], self._changed[deployment]):
                if before is UNKNOWN:
                    del rows[key]
                else:
                    rows[key] = before

    def check(self, mark: int) -> None:
        """Raises Misfit unless every version of a row since that length of the journal can be stored.

        Every version, not only the last: otherwise the outcome would depend on where a batch ends.
        """
        if not (written := list(filter(itemgetter(3), self.journal[mark:]))):
            return
        table, rows = self.table, list(map(itemgetter(3), written))
        try:
            for column, values in zip(self._written_by_handlers, zip(*map(astuple, rows), strict=True), strict=False):
                column.check(values, indexed=column.name in table.key or column.name in table.indexes)
            if list(map(attrgetter(*table.key), rows)) != list(map(itemgetter(1), written)):
                raise Misfit("a row's key cannot change")
        except Misfit as misfit:
            raise Misfit(f"{table.name}: {misfit}") from None

    def take_changes(self) -> Changes:
        changed, self._changed = self._changed, defaultdict(dict)
        return Changes(changed, likely_stored=self.was_read)

    def evict(self) -> None:
        """Keeps only what is yet to be written."""
        self.rows.clear()
        self.rows.update((deployment, dict(rows)) for deployment, rows in self._changed.items())
        self.whole = False
