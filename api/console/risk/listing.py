"""What the registry's page lists, and in which order. All of its state is in the URL."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Self

from ledgerfold.readmodel.risk.health import stale_minutes
from ledgerfold.readmodel.risk.queries import Market, Standing
from ledgerfold.readmodel.risk.unscored import CoverageStatus, Unscored

LONGEST_SEARCH = 64
SORTS = {"score-desc": "Safest first", "score-asc": "Riskiest first", "name": "By name"}
# In the order that a page shows them.
COVERAGE: dict[CoverageStatus, str] = {
    "off-chain-state": "State kept elsewhere",
    "below-size-floor": "Too small to measure",
    "oracle-not-gradable": "Oracle cannot be graded",
    "awaiting-mainnet": "Not on mainnet yet",
    "out-of-category": "Not a lending market",
}


class View(NamedTuple):
    q: str = ""
    status: str = "all"
    sort: str = "score-desc"

    @classmethod
    def of(cls, query: Mapping[str, Sequence[str]], statuses: Collection[str]) -> Self:
        """The first of a repeated parameter wins, and a bad value becomes the default."""
        q, status, sort = (query.get(name, [""])[0] for name in cls._fields)
        default = cls()
        return cls(
            q.strip()[:LONGEST_SEARCH].rstrip() if q.strip().isprintable() else default.q,
            status if status in statuses else default.status,
            sort if sort in SORTS else default.sort,
        )

    @property
    def parameters(self) -> dict[str, str]:
        """For a link, which omits defaults."""
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}

    def finds(self, *texts: str) -> bool:
        return any(_folded(self.q) in _folded(text) for text in texts)


class Group(NamedTuple):
    title: str
    entries: Sequence[Standing | Unscored]
    ranked: bool = False


def statuses_of(coverage: Sequence[Unscored]) -> dict[str, str]:
    """The filters on offer, with their labels."""
    held = {each.status for each in coverage}
    broad = {"all": "All markets", "scored": "Scored", "not-scored": "Not scored"}
    return broad | {status: label for status, label in COVERAGE.items() if status in held}


def groups_of(view: View, standings: Sequence[Standing], coverage: Sequence[Unscored]) -> list[Group]:
    """Only a market with a score is ranked. Equal scores go by name, and so does all that has none."""
    markets = [s for s in standings if view.status in ("all", "scored") and view.finds(s.market.name, s.market.id)]
    assessed = [c for c in coverage if view.status in ("all", "not-scored", c.status) and view.finds(c.name, c.id)]
    markets.sort(key=_by_name)
    assessed.sort(key=_by_name)
    if view.sort == "name":
        everything: list[Standing | Unscored] = [*markets, *assessed]
        groups = [Group(SORTS[view.sort], sorted(everything, key=_by_name))]
    else:
        safest_first = view.sort == "score-desc"
        scored = [each for each in markets if each.market.safety_score is not None]
        scored.sort(key=lambda each: each.market.safety_score or 0, reverse=safest_first)
        rest = [each for each in markets if each.market.safety_score is None]
        groups = [
            Group(SORTS[view.sort], scored, ranked=safest_first),
            Group("Awaiting a first score", [each for each in rest if not each.market.last_success]),
            Group("Not scorable at present", [each for each in rest if each.market.last_success]),
            *(Group(label, [c for c in assessed if c.status == status]) for status, label in COVERAGE.items()),
        ]
    return [group for group in groups if group.entries]


def freshness(market: Market, threshold: int) -> Literal["never run", "update failed", "stale", "live"]:
    """A score is stale past `threshold` minutes, as it is for the registry's health."""
    if not market.last_run:
        return "never run"
    if market.last_run.status == "failed":
        return "update failed"
    return "stale" if (stale_minutes(market.last_run.run_at, datetime.now(UTC)) or 0) > threshold else "live"


def _by_name(entry: Standing | Unscored) -> tuple[str, str]:
    named = entry.market if isinstance(entry, Standing) else entry
    return _folded(named.name), named.id


def _folded(text: str) -> str:
    """Without case or accents, and with one space for each run of what is neither a letter nor a digit."""
    bare = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return re.sub(r"[\W_]+", " ", bare.casefold()).strip()
