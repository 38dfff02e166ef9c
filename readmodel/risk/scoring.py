"""Scoring: a pure function of one raw state and a methodology version."""

from fractions import Fraction
from typing import cast

from msgspec import Struct
from msgspec.json import Decoder

from ledgerfold.indexer.markets.states import STATES, RawState
from ledgerfold.readmodel.risk.protocols import PROTOCOLS, Translation
from ledgerfold.readmodel.risk.rules import explanations, version1, version2
from ledgerfold.readmodel.risk.rules.explanations import Component, Factor
from ledgerfold.readmodel.risk.rules.formulas import WEIGHTS, Grades, Values, is_scorable
from ledgerfold.readmodel.risk.rules.inputs import Market, as_double
from ledgerfold.readmodel.risk.rules.operational import OperationalState, operational_state

__all__ = [
    "DEFAULT_METHODOLOGY",
    "METHODOLOGIES",
    "WEIGHTS",
    "Component",
    "Factor",
    "OperationalState",
    "Score",
    "decode_state",
    "score",
    "score_all",
]

METHODOLOGIES = (1, 2)
DEFAULT_METHODOLOGY = 2
_DECODERS: dict[str, Decoder[RawState]] = {adapter: Decoder(state) for adapter, state in STATES.items()}


class Score(Struct, gc=False):
    """The numbers are ready. `factors` and `operational_state` hold prose, and are built each time they are read."""

    methodology: int
    safety_score: int
    values: Values  # of the factors, in the order of WEIGHTS
    scorable: bool  # false for an emptied market, whose score the API withholds
    _protocol: Translation
    _raw: RawState
    _market: Market
    _grades: Grades

    @property
    def factors(self) -> dict[str, Factor]:
        return explanations.factors(
            self._market, self._protocol.oracle_notes(self._raw), self._grades, self.methodology
        )

    @property
    def operational_state(self) -> OperationalState:
        return operational_state(self._protocol.switches(self._raw), self.methodology, self._raw.fetched_at)


def decode_state(adapter: str, raw: bytes | str) -> RawState:
    """From the JSON of a raw state. Raises msgspec.ValidationError, which names the field."""
    return _DECODERS[adapter].decode(raw)


def score(adapter: str, raw: RawState, methodology: int = DEFAULT_METHODOLOGY) -> Score:
    if methodology not in METHODOLOGIES:
        raise ValueError(f"There is no methodology {methodology!r}. Expected one of {METHODOLOGIES}.")
    return score_all(adapter, raw, (methodology,))[0]


def score_all(adapter: str, raw: RawState, methodologies: tuple[int, ...] = METHODOLOGIES) -> list[Score]:
    """One score for each methodology, in that order, and faster than asking for each."""
    protocol = PROTOCOLS[adapter]
    market = protocol.market(raw, as_double)
    scorable = is_scorable(market)
    scores = []
    for version in methodologies:
        grades = (
            version1.grade(market)
            if version == 1
            else version2.grade(market, lambda: protocol.market(raw, _as_fraction))
        )
        scores.append(Score(version, grades.safety_score, grades.values, scorable, protocol, raw, market, grades))
    return scores


def _as_fraction(units: int, decimals: int, scale: int) -> float:
    return cast(float, Fraction(units, scale * 10**decimals))  # the formulas ask no more of it than of a double
