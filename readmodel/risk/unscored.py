"""The coverage list: markets that were assessed and cannot be scored, each with its reason. It needs no database."""

from collections.abc import Collection
from datetime import date
from functools import cache
from importlib.resources import files
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

# In the order that a page shows them.
CoverageStatus: TypeAlias = Literal[
    "off-chain-state", "below-size-floor", "oracle-not-gradable", "awaiting-mainnet", "out-of-category"
]


class Links(Struct, frozen=True):
    site: str | None
    docs: str | None


class Unscored(Struct, frozen=True, rename="camel"):
    id: str
    name: str
    status: CoverageStatus
    logo: str | None
    links: Links
    contract_id: str | None
    summary: str
    reason: tuple[str, ...]
    verify: str
    as_of: date | None


class CoverageList(Struct, frozen=True):
    coverage: list[Unscored]


def unscored(registered: Collection[str] = ()) -> list[Unscored]:
    """In the file's order, less the markets that are observed now."""
    return [each for each in _shipped().coverage if each.id not in registered]


@cache
def _shipped() -> CoverageList:
    return msgspec.json.decode((files(__package__) / "static/coverage.json").read_bytes(), type=CoverageList)
