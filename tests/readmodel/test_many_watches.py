"""What reads the coverage costs in proportion to the watches and the gaps. Cost is counted in lines of ours run."""

import sys
from contextlib import contextmanager
from pathlib import Path

import ledgerfold.indexer
from ledgerfold.indexer.audit.digests import gaps_of
from ledgerfold.indexer.coverage import ALL, Span, read_coverage
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.position import end_of
from ledgerfold.readmodel.status import read_status
from ledgerfold.scripts.report import print_report

OURS = str(Path(ledgerfold.indexer.__file__).parents[1])


@contextmanager
def lines_run():
    lines, before = [], sys.gettrace()

    def count(frame, event, argument):
        lines.append(frame.f_lineno)
        return count

    sys.settrace(lambda frame, *_: count if frame.f_code.co_filename.startswith(OURS) else None)
    try:
        yield lines
    finally:
        sys.settrace(before)


async def test_four_times_the_watches_cost_four_times_as_much(indexer, database):
    costs = []
    for watches in (50, 200):
        await indexer.watch({xdr.contract(number): ["token"] for number in range(watches)})
        with lines_run() as lines:
            print_report(status := await read_status(database))
            coverage = await read_coverage(database)
            for each in status.contracts:  # as the metrics, the streams and a projector do
                status.ledgers_behind([each])
                coverage.horizon()
                coverage.skipped_with_children(each.contract_id, Span(end_of(1), end_of(2)))
        costs.append(len(lines))
    assert 2 < costs[1] / costs[0] < 4.5


async def test_four_times_the_gaps_cost_four_times_as_much(indexer, database):
    await indexer.watch({ALL: []})
    number, costs = (await indexer.coverage()).watches[ALL].id, []
    for gaps in (50, 200):
        ends = list(map(end_of, range(1, 2 * gaps + 2)))
        await database.rows(
            """insert into ledgerfold.coverage select %s, unnest(%s::text[]), unnest(%s::text[]), unnest(%s::text[])
               on conflict do nothing""",
            [number, ends[:-1], ends[1:], ["accepted_gap", "scanned"] * gaps],
        )
        with lines_run() as lines:
            [shown], avoided = (await read_status(database)).contracts, gaps_of(await read_coverage(database), ALL)
        expected = list(range(2, 2 * gaps + 2, 2))
        assert [each.from_ledger for each in shown.gaps] == [each.first_ledger for each in avoided] == expected
        costs.append(len(lines))
    assert 2 < costs[1] / costs[0] < 4.5
