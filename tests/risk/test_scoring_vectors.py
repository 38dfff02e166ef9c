"""Methodology 1 against the reference's own outputs."""

import json
import re

import msgspec
import pytest

from ledgerfold.readmodel.risk.scoring import decode_state, score
from tests.indexing import SHARED, needs_shared

pytestmark = needs_shared


@pytest.mark.parametrize(("name", "count"), [("captures", 4), ("cases-blend", 40), ("cases-kinetic", 40)])
def test_every_case_matches_exactly(name, count):
    cases = json.loads((SHARED / f"data/risk/{name}.json").read_bytes())["cases"]
    assert len(cases) == count
    for case in cases:
        raw = decode_state(case["adapter"], json.dumps(case["raw"]))
        assert msgspec.to_builtins(raw) == case["raw"], case["id"]
        for factor in case["expected"]["factors"].values():
            for excluded in factor.get("excluded", []):
                excluded["asset"] = excluded["asset"][:6]
        assert without_prose(score(case["adapter"], raw, 1)) == case["expected"], case["id"]
        assert list(score(case["adapter"], raw, 2).factors) == list(case["expected"]["factors"])


def without_prose(result):
    factors, state = msgspec.to_builtins((result.factors, result.operational_state))
    del state["detail"]
    for factor in factors.values():
        del factor["detail"]
        for component in factor.get("components", []):
            del component["label"]
            detail = component.pop("detail")
            if component["id"] == "excludedReserves":
                factor["excluded"] = [
                    {"asset": asset, "wouldHaveScored": int(value) if value else None}
                    for asset, value in re.findall(r"(\w{6})… \(.*?\) (?:would have scored (\d+)|has no cap)", detail)
                ]
    return {"safetyScore": result.safety_score, "factors": factors, "operationalState": state}
