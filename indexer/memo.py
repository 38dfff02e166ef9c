"""Remembering what small pieces of XDR decode to. The same addresses and symbols come up again and again."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_LONGEST_KEY = 128
_MOST_ENTRIES = 50_000


class Memo(dict[bytes, T]):
    """`memo[xdr]` is `compute(xdr)`. Unlike `lru_cache`, it is bounded in bytes, whatever the chain sends."""

    def __init__(self, compute: Callable[[bytes], T]) -> None:
        self._compute = compute

    def __missing__(self, xdr: bytes) -> T:
        result = self._compute(xdr)
        if len(xdr) <= _LONGEST_KEY:
            if len(self) >= _MOST_ENTRIES:
                self.clear()
            self[xdr] = result
        return result
