"""The `dao` projection's tables, read the same way from a fold in memory or from Postgres."""

from operator import attrgetter

import msgspec

from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.readmodel import FailedCheck
from ledgerfold.readmodel.dao import dao, tables
from ledgerfold.readmodel.testing import fold
from tests.dao.writing import CONTRACT, emit

_decode = msgspec.json.Decoder(RawEvent).decode


def _by_key(row_type, rows):
    return {attrgetter(*row_type.__table__.key)(row): row for row in rows}


class Tables:
    row_types = dao.row_types

    def table(self, row_type):
        """Rows by key."""
        raise NotImplementedError

    def rows(self, row_type):
        return [row for _, row in sorted(self.table(row_type).items())]

    @property
    def state(self):
        return self.table(tables.State)[tables.ONLY]

    @property
    def failed_checks(self):
        return {row.name: (row.ours, row.published) for row in self.rows(FailedCheck)}

    def pending_yield(self, address, asset):
        if self.table(tables.Member)[address].exited:
            return 0
        earned = sum(pool.per_member for pool in self.rows(tables.YieldPool) if pool.asset == asset)
        snapshot = self.table(tables.YieldSnapshot).get((address, asset))
        return earned - (snapshot.per_member if snapshot else 0)


class Folded(Tables):
    """The test kit's fold, following a simulated chain."""

    def __init__(self, **settings):
        self._folded, self._seen = fold(dao, settings=settings, strict=False), 0

    def skip(self, chain):
        """As if indexing began only now."""
        self._seen = len(chain.closed.rendered)

    async def catch_up(self, chain):
        self._folded.then(map(_decode, chain.closed.rendered[self._seen :]))
        self._seen = len(chain.closed.rendered)
        return self

    @property
    def quarantine(self):
        return [(event.symbol, reason) for event, reason in self._folded.quarantine]

    def table(self, row_type):
        return _by_key(row_type, self._folded.rows(row_type))


class Stored(Tables):
    """Rows that were read from Postgres, by their type."""

    def __init__(self, rows):
        self._tables = {row_type: _by_key(row_type, each) for row_type, each in rows.items()}

    @classmethod
    async def read(cls, indexer, contract=CONTRACT):
        return cls({row_type: await indexer.rows(row_type, contract) for row_type in cls.row_types})

    def table(self, row_type):
        return self._tables[row_type]


class Script:
    """A history that is written by hand, and folded in memory."""

    def __init__(self, chain):
        self.chain = chain

    @property
    def now(self):
        return self.chain.headers.close_time(self.chain.latest + 1)

    def call(self, *events):
        """One transaction in a ledger of its own. An event is a symbol and then the fields of its vec."""
        for number, (symbol, *fields) in enumerate(events):
            emit(self.chain, symbol, *fields, same_operation=number > 0)
        self.chain.close()

    def emit(self, *event):
        self.call(event)

    async def fold(self, **settings):
        return await Folded(**settings).catch_up(self.chain)
