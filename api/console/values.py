"""A decoded value as a tree for `values.html`, cut down so that no value can make a page slow."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import takewhile
from typing import Literal, NamedTuple, TypeVar

import msgspec

from ledgerfold.indexer.stellar.addresses import is_address
from ledgerfold.indexer.stellar.position import is_position
from ledgerfold.indexer.stellar.values import DecodeError, to_python

T = TypeVar("T")

_DEEPEST = 8
_HASH = re.compile("[0-9a-f]{64}")


class Value(NamedTuple):
    kind: Literal["address", "event", "hash", "number", "word", "text", "time", "list", "map", "note"]
    text: str = ""
    entries: Sequence[tuple["Value | None", "Value"]] = ()  # each with its key, which a list's lack
    more: int = 0  # the characters or entries that are left out


@dataclass
class Allowance:
    """What may still be spent on one event or row."""

    to_decode: int  # bytes
    values: int
    longest_text: int

    @classmethod
    def in_list(cls) -> "Allowance":
        return cls(to_decode=2048, values=16, longest_text=80)

    @classmethod
    def on_own_page(cls) -> "Allowance":
        return cls(to_decode=65_536, values=400, longest_text=2000)

    def of_xdr(self, xdr: bytes) -> Value:
        try:
            return self._too_large(len(xdr)) or self.of(to_python(xdr))
        except DecodeError as error:
            return Value("note", f"not decodable: {error}")

    def of(self, value: object, depth: int = 0) -> Value:
        self.values -= 1
        match value:
            case None | bool():
                return Value("word", msgspec.json.encode(value).decode())
            case int() | float():
                return Value("number", f"{value:,}")
            case datetime():
                return Value("time", value.isoformat())
            case date():
                return Value("number", value.isoformat())
            case bytes():
                return self._text(value.hex())
            case msgspec.Raw():
                return self._too_large(len(value)) or self._of_json(value)
            case dict():
                pairs = self._affordable(value.items(), depth)
                entries = [(self.of(key, depth + 1), self.of(each, depth + 1)) for key, each in pairs]
                return Value("map", entries=entries, more=len(value) - len(entries))
            case list() | tuple():
                items = [(None, self.of(each, depth + 1)) for each in self._affordable(value, depth)]
                return Value("list", entries=items, more=len(value) - len(items))
        return self._text(str(value))

    def _affordable(self, entries: Iterable[T], depth: int) -> Iterator[T]:
        return takewhile(lambda _: self.values > 0 and depth < _DEEPEST, entries)

    def _of_json(self, raw: msgspec.Raw) -> Value:
        try:
            return self.of(msgspec.json.decode(raw))
        except (RecursionError, ValueError):  # too deep, or a number too wide, for Python
            return self._text(bytes(raw).decode())

    def _text(self, text: str) -> Value:
        if 56 <= len(text) <= 69 and is_address(text):
            return Value("address", text)
        if is_position(text):
            return Value("event", text)
        if _HASH.fullmatch(text):
            return Value("hash", text)
        return Value("text", text[: self.longest_text], more=max(0, len(text) - self.longest_text))

    def _too_large(self, size: int) -> Value | None:
        if size > self.to_decode:
            return Value("note", f"{size:,} bytes, too large to show here")
        self.to_decode -= size
        return None


def addresses_in(value: Value) -> Iterator[str]:
    if value.kind == "address":
        yield value.text
    for entry in value.entries:
        for part in filter(None, entry):
            yield from addresses_in(part)
