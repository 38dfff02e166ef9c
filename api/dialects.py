"""Routes that stand in for another service's keep its manners. They declare them, and the shared layers obey."""

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import lru_cache

from litestar.utils import normalize_path
from msgspec import Struct


class Limit(Enum):
    WINDOW = auto()
    PAGES = auto()  # a window of their own, so that browsing takes nothing from the same address's API calls
    BUCKET = auto()
    NONE = auto()


class Dialect(Struct, frozen=True):
    paths: str = ".*"  # a regular expression
    methods: tuple[str, ...] = ()  # any other gets 405. With none, a wrong method is an unknown route
    cors: tuple[tuple[bytes, bytes], ...] | None = None  # sent to every origin, in place of the operator's list
    preflight: tuple[tuple[bytes, bytes], ...] | None = None  # the answer to any OPTIONS
    limit: Limit = Limit.WINDOW
    failure: str | None = None  # with one, errors have no code or id, and any fault of ours is a 500 that says this
    error_page: Callable[[int, str, str], str] | None = None  # HTML, from a status, a message and a correlation id


OURS = Dialect()


def chooser(dialects: Sequence[Dialect]) -> Callable[[str], Dialect]:
    patterns = [(re.compile(each.paths, re.DOTALL), each) for each in dialects]

    @lru_cache(maxsize=256)
    def dialect_of(path: str) -> Dialect:
        routed = normalize_path(path)
        return next((dialect for pattern, dialect in patterns if pattern.fullmatch(routed)), OURS)

    return dialect_of
