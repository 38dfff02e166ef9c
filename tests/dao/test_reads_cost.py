"""A page costs the same in a large DAO, whether or not Postgres has statistics. Cost is counted in blocks read."""

from itertools import product

import pytest
from psycopg.sql import SQL

from ledgerfold.indexer.simulator.xdr import u32
from ledgerfold.indexer.stellar.position import END, ORIGIN, position_at
from ledgerfold.readmodel.builds import live_build
from ledgerfold.readmodel.dao import tables
from ledgerfold.readmodel.dao.queries import events, lists, members
from ledgerfold.readmodel.dao.queries.reader import Page, Reader
from ledgerfold.readmodel.dao.queries.statements import Statements
from tests.dao.reading import ANA, BO, DAO

ROWS, MOST_BLOCKS = 30_000, 120
EVENT_ID = "lpad((n::bigint << 32)::text, 19, '0') || '-0000000000'"


def skewed(rare, common):
    """The rare value is in a few of the oldest rows, where a walk of the wrong index finds it last."""
    return f"case when n < 20 then '{rare}' else '{common}' end"


COPIES = {
    tables.Member: {  # most of the newest have left
        "address": "md5(n::text)",
        "joined_ledger": "n / 1000",
        "active_since": "case when n < 15000 then n / 1000 end",
        "exited": "n >= 15000",
    },
    tables.YieldSnapshot: {"address": "md5(n::text)"},
    tables.Loan: {"id": "n", "proposal_id": "n", "borrower": skewed(BO, ANA), "status": skewed("repaid", "active")},
    tables.LoanProposal: {"id": "n", "status": skewed("expired", "approved")},
    tables.Document: {"event_id": EVENT_ID, "proposal_id": "n / 10", "kind": skewed("treasury", "loan")},
    tables.AdminLogEntry: {"event_id": EVENT_ID, "symbol": skewed("pset", "paused")},
    tables.TimelinePart: {"last_event_id": EVENT_ID, "id": "n / 10", "timeline": f"{EVENT_ID} || ' '"},
}


class Metered(Statements):
    async def fetch(self, query, asked):
        [([explained],)] = await super().fetch(SQL("explain (analyze, buffers, format json) ") + query, asked)
        blocks = explained["Plan"]["Shared Hit Blocks"] + explained["Plan"]["Shared Read Blocks"]
        assert blocks <= MOST_BLOCKS, "\n".join(line for (line,) in await super().fetch(SQL("explain ") + query, asked))
        return await super().fetch(query, asked)


@pytest.mark.parametrize("analyzed_when_small", [False, True])
async def test_no_page_reads_more_of_a_large_table_than_it_serves(dao, database, analyzed_when_small):
    dao.emit("interest", 10, 1)
    dao.found(ANA)
    dao.emit("loan_edit", u32(ROWS + 1), ANA, 1, 1)  # of no known proposal, so it is a timeline's part
    dao.lend(0)
    dao.attach("Loan", 0)
    await dao.fold()
    build = await live_build(database, "dao")
    if analyzed_when_small:
        await database.rows("analyze")
    for row_type, varied in COPIES.items():
        columns = ", ".join(varied.get(name, f'"{name}"') for name in ("deployment", *row_type.__struct_fields__))
        query = "insert into {0} select {1} from (select * from {0} limit 1) r, generate_series(1, {2}) n"
        await database.rows(SQL(query).format(build.name_of(row_type.__table__), SQL(columns), ROWS))
    reader = Reader(Metered(database), build, (await dao.indexer.coverage()).watches[DAO])

    for _ in ("as loaded", "analyzed"):
        for descending in (True, False):
            for page in (Page(-1, 2**53, 5, descending), Page(ROWS // 2, ROWS // 2 + 2, 5, descending)):
                for borrower, status in [*product([None, BO], [None, "repaid", "active"]), (ANA, None)]:
                    await lists.rows(reader, tables.Loan, page, borrower=borrower, status=status)
                for statuses in ((), ["rejected", "expired"], ["approved"]):
                    await lists.with_status(reader, tables.LoanProposal, page, statuses)
        for page in (Page(ORIGIN, END, 5), Page(ORIGIN, position_at(ROWS // 2), 5)):
            for filters in ({}, {"kind": "treasury"}, {"kind": "loan"}, {"proposal_id": 7, "kind": "loan"}):
                await lists.rows(reader, tables.Document, page, **filters)
            for symbol in (None, "pset", "paused"):
                await events.admin_log(reader, page, symbol)
            timeline = await events.loan_timeline(reader, 7, page._replace(descending=False, limit=2001))
            assert timeline.total == 10 + 3  # in parts, and in the rows of the proposal and the loan
        for before in ((2**53, ""), (10, "8")):
            assert len((await members.active_members(reader, before, 5))[0]) == 5
        await database.rows("analyze")
