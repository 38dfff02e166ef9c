"""Scoring: a pure function of one raw state and a methodology version."""

from typing import Literal

from msgspec import Struct

from ledgerfold.indexer.markets.states import RawState

METHODOLOGIES = (1, 2)
DEFAULT_METHODOLOGY = 2
WEIGHTS = {
    "collateralSafety": 0.2,
    "oracleSafety": 0.25,
    "adminKeySafety": 0.2,
    "liquiditySafety": 0.15,
    "utilizationSafety": 0.2,
}


class Component(Struct):
    id: str
    label: str
    value: int | None
    detail: str


class Factor(Struct, omit_defaults=True):
    value: int
    weight: float
    detail: str
    components: list[Component] = []


class OperationalState(Struct, rename="camel"):
    level: Literal["unknown", "notOperational", "exitDisabled", "entryDisabled", "borrowingDisabled", "active"]
    source: str
    blocked: list[str]
    origin: Literal["admin", "protocol", "indeterminate"]
    detail: str
    as_of: str


class Score(Struct):
    """The numbers are ready. `factors` and `operational_state` hold prose, and are built each time they are read."""

    methodology: int
    safety_score: int
    values: tuple[int, int, int, int, int]  # of the factors, in the order of WEIGHTS
    scorable: bool  # false for an emptied market, whose score the API withholds

    @property
    def factors(self) -> dict[str, Factor]:
        raise NotImplementedError

    @property
    def operational_state(self) -> OperationalState:
        raise NotImplementedError


def decode_state(adapter: str, raw: bytes | str) -> RawState:
    """From the JSON of a raw state. Raises msgspec.ValidationError, which names the field."""
    raise NotImplementedError


def score(adapter: str, raw: RawState, methodology: int = DEFAULT_METHODOLOGY) -> Score:
    raise NotImplementedError


def score_all(adapter: str, raw: RawState) -> list[Score]:
    """One score for each of METHODOLOGIES, in that order, and faster than asking for each."""
    raise NotImplementedError
