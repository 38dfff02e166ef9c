"""A parameter's rule is written once, and gives both its check and its place in the OpenAPI document."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeAlias, TypeVar
from urllib.parse import parse_qs

from ledgerfold.api.errors import ApiError
from ledgerfold.indexer.stellar import addresses, position

T = TypeVar("T")
Query: TypeAlias = Mapping[str, list[str]]
Schema: TypeAlias = dict[str, Any]

MAX_LIMIT, DEFAULT_LIMIT = 1000, 100


def query_of(scope: Mapping[str, Any]) -> Query:
    return _parsed(scope["query_string"])


@lru_cache(maxsize=256)  # several parts of a route ask
def _parsed(query: bytes) -> Query:
    """Bytes that are not UTF-8 become surrogates, which every rule refuses."""
    text = query.decode(errors="surrogateescape")
    return parse_qs(text, keep_blank_values=True, errors="surrogateescape")


@dataclass(frozen=True)
class Parameter(Generic[T]):
    name: str
    expected: str  # completes "<name> must be ..."
    parse: Callable[[str], T]  # raises ValueError
    schema: Schema
    place: str = "query"
    required: bool = False
    refuses_empty: bool = False  # otherwise an empty value is an absent one

    def read(self, query: Query) -> T | None:
        if self.name not in query and not self.required:
            return None
        text = self.text_in(query)
        given = bool(text) or self.refuses_empty
        return self.require(query) if given or self.required else None

    def require(self, query: Query) -> T:
        if not (text := self.text_in(query)):
            raise self._refusal()
        return self.check(text)

    def text_in(self, query: Query) -> str | None:
        texts = query.get(self.name, [])
        if len(texts) > 1:
            raise ApiError(400, f"{self.name} must be given only once.")
        return next(iter(texts), None)

    def check(self, text: str) -> T:
        try:
            return self.parse(text)
        except (ValueError, OverflowError):
            raise self._refusal() from None

    def _refusal(self) -> ApiError:
        code = "VALIDATION_FAILED" if "enum" in self.schema else None
        return ApiError(400, f"{self.name} must be {self.expected}.", code=code)


def where(holds: Callable[[str], object]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not holds(text):
            raise ValueError
        return text

    return parse


def matching(pattern: str) -> Callable[[str], str]:
    return where(re.compile(pattern).fullmatch)


def text_schema(pattern: str) -> Schema:
    return {"type": "string", "pattern": f"^{pattern}$"}


def whole(name: str, expected: str, least: int, most: int, **schema: object) -> Parameter[int]:
    def parse(text: str) -> int:
        if not (re.fullmatch("[0-9]{1,10}", text) and least <= int(text) <= most):
            raise ValueError
        return int(text)

    return Parameter(name, expected, parse, {"type": "integer", "minimum": least, "maximum": most, **schema})


def _strkey(holds: Callable[[str], bool]) -> Callable[[str], str]:
    return lambda text: where(holds)(where(str.isascii)(text).upper())


LIMIT = whole("limit", f"a whole number from 1 to {MAX_LIMIT}", 1, MAX_LIMIT, default=DEFAULT_LIMIT)
MIN_LEDGER = whole("minLedger", "a ledger's number, which the read waits for", 0, position.LAST_LEDGER)
ORDER = Parameter(
    "order", "asc or desc", matching("asc|desc"), {"type": "string", "enum": ["asc", "desc"], "default": "asc"}
)
ORPHANED = Parameter("orphaned", "true or false", matching("true|false"), {"type": "boolean", "default": False})
CONTRACT = Parameter(
    "contract", "a contract id: C and 55 more characters, with a right checksum",
    _strkey(addresses.is_contract), text_schema("C[A-Z2-7]{55}"),
)  # fmt: skip
ADDRESS = Parameter(
    "address", "a Stellar address, such as G… or C…, with a right checksum",
    _strkey(addresses.is_address), text_schema("[A-Z2-7]{56,69}"),
)  # fmt: skip
SYMBOL = Parameter(
    "symbol", "an event's first topic: up to 128 characters of UTF-8, with no NUL",
    matching("[^\0\ud800-\udfff]{1,128}"), {"type": "string", "maxLength": 128},
)  # fmt: skip
TX = Parameter("tx", "a transaction hash of 64 hex digits", matching("[0-9a-fA-F]{64}"), text_schema("[0-9a-fA-F]{64}"))
EVENT_FILTERS = (CONTRACT, SYMBOL, ADDRESS, TX)
EVENT_CURSOR = Parameter(
    "cursor", "an event id, such as a nextCursor: 19 digits, a dash and 10 digits",
    where(position.is_position), {"type": "string", "pattern": position.PATTERN},
)  # fmt: skip
