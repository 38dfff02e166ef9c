"""getEvents filters: which are valid, and what they match."""

from base64 import b64decode
from functools import lru_cache

import msgspec
from stellar_sdk import StrKey
from stellar_sdk.xdr import SCVal

from ledgerfold.indexer.simulator.events import Heading
from ledgerfold.indexer.simulator.protocol import malformed

_is_contract = lru_cache(maxsize=2**12)(StrKey.is_valid_contract)


class Filter(msgspec.Struct, rename="camel"):
    type: str = ""
    contract_ids: list[str] = []
    topics: list[list[str]] = []

    def __post_init__(self) -> None:
        for segment in {segment for pattern in self.topics for segment in pattern} - {"*", "**"}:
            try:
                SCVal.from_xdr_bytes(b64decode(segment, validate=True))
            except (ValueError, EOFError) as error:
                raise malformed(f"topic segment {segment!r} is not a base64 ScVal") from error

    def problem(self) -> str | None:
        if self.type and not set(self.type.split(",")) <= {"contract", "system"}:
            return "filter type invalid: if set, type must be either 'system' or 'contract'"
        if len(self.contract_ids) > 5:
            return "maximum 5 contract IDs per filter"
        if len(self.topics) > 5:
            return "maximum 5 topics per filter"
        for number, contract in enumerate(self.contract_ids, 1):
            if not _is_contract(contract):
                return f"contract ID {number} invalid"
        for number, pattern in enumerate(self.topics, 1):
            if problem := _pattern_problem(pattern):
                return f"topic {number} invalid: {problem}"
        return None

    def matches(self, event: Heading) -> bool:
        return (
            (not self.type or event.type in self.type.split(","))
            and (not self.contract_ids or event.contract_id in self.contract_ids)
            and (not self.topics or any(_pattern_matches(pattern, event.topic) for pattern in self.topics))
        )


def _fixed_part(pattern: list[str]) -> list[str]:
    return pattern[:-1] if pattern[-1:] == ["**"] else pattern


def _pattern_problem(pattern: list[str]) -> str | None:
    fixed = _fixed_part(pattern)
    if not pattern:
        return "topic must have at least 1 segment"
    if len(fixed) > 4:
        return "topic cannot have more than 4 segments"
    if "**" in fixed:
        return f"segment {fixed.index('**') + 1} invalid: wildcard '**' is only allowed as the last segment"
    return None


def _pattern_matches(pattern: list[str], topics: list[str]) -> bool:
    fixed = _fixed_part(pattern)
    if fixed != pattern:
        topics = topics[: len(fixed)]
    return len(topics) == len(fixed) and all(want in ("*", got) for want, got in zip(fixed, topics, strict=True))
