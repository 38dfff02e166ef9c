"""Worked histories, folded in memory."""

import msgspec
import pytest

from ledgerfold.readmodel.dao import tables
from tests.dao.folding import CONTRACT, Folded
from tests.dao.scenarios import SCENARIOS, chain_of
from tests.indexing import needs_shared

pytestmark = needs_shared


def as_text(value):
    """Amounts are expected as strings and counts as numbers, which is the API's business."""
    if isinstance(value, dict):
        return {name: as_text(each) for name, each in value.items()}
    return str(value) if type(value) is int else value


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario["name"])
async def test_worked_history_gives_its_rows(scenario):
    folded = await Folded().catch_up(chain_of({CONTRACT: scenario}))
    base, expect = folded.state.base_token, dict(scenario["expect"])
    totals = {base: expect.pop("totals"), **expect.pop("totals_by_asset", {})}
    expect["dao_totals"] = [{"asset": asset, **row} for asset, row in sorted(totals.items())]
    expect["members"] = sorted(expect["members"], key=lambda member: member["address"])

    actual = {row_type.__table__.name: msgspec.to_builtins(folded.rows(row_type)) for row_type in folded.row_types}
    actual["daily_loan_stats"] = [row for row in actual["daily_loan_stats"] if row["asset"] == base]
    actual["dao_totals"] = [
        msgspec.to_builtins(folded.table(tables.Totals).get(asset) or tables.Totals(asset)) for asset in sorted(totals)
    ]
    for row in actual["members"]:
        row["pending_yield"] = folded.pending_yield(row["address"], base)
        row["pending_yield_by_asset"] = {
            each: folded.pending_yield(row["address"], each) for each in totals.keys() - {base}
        }

    assert (folded.quarantine, folded.failed_checks) == ([], {})
    for name, rows in expect.items():
        shown = [
            as_text({column: ours[column] for column in row}) for ours, row in zip(actual[name], rows, strict=True)
        ]
        assert shown == [as_text(row) for row in rows], name
