"""What one check of `ledgerfold verify` found."""

from typing import Literal, NamedTuple


class Verdict(NamedTuple):
    subject: str  # what was checked, such as "log"
    outcome: Literal["passed", "differs", "unverifiable", "left out"]
    detail: str  # what was compared, the first difference, or why nothing could be
