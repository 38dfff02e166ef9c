"""What a cache may do with a response. A route only names its policy."""

from enum import StrEnum


class Cache(StrEnum):
    LIVE = "public, max-age=5, must-revalidate"
    HISTORICAL = "public, max-age=3600, must-revalidate"
    PRIVATE = "private, no-cache"
    NO_STORE = "no-store"
