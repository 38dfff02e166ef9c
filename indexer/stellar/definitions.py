"""Stellar's XDR types (RFC 4506), read from the source that stellar-sdk quotes in each class's docstring.

So the schema is written nowhere in this project, and a new protocol arrives with a new SDK.
"""

import re
from collections import deque
from collections.abc import Iterable
from enum import IntEnum
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from ledgerfold.schema.errors import LedgerfoldError

_WORD = 2**32
_WORDS_IN = {"void": 0, "int": 1, "hyper": 2}


class Fixed(NamedTuple):
    words: int  # of four bytes, the unit of all XDR


class Opaque(NamedTuple):
    most: int


class Array(NamedTuple):
    """An option is laid out as an array of at most one item, so it is one here."""

    item: "Type"
    most: int


class Field(NamedTuple):
    name: str
    type: "Type"


class Record(NamedTuple):
    fields: list[Field]


class Union(NamedTuple):
    arms: dict[int, Field]  # by the discriminant, as an unsigned word


Type: TypeAlias = Fixed | Opaque | Array | Record | Union | str  # a string is another type's name


@cache
def definition_of(name: str) -> Type:
    try:
        return _Parser(_sources()[name]).definition()
    except (LookupError, ValueError) as error:
        raise LedgerfoldError(
            f"Cannot read the XDR type {name} from stellar-sdk's docstrings ({error!r}). "
            "Install the version that Ledgerfold pins, and run Python without -OO."
        ) from error


@cache
def _sources() -> dict[str, str]:
    """By the name in XDR, which is not always the class's."""
    from stellar_sdk import xdr

    quoted = (each.__doc__ or "" for each in vars(xdr).values() if isinstance(each, type))
    sources = (re.sub(r"//[^\n]*|/\*.*?\*/", "", text.partition("::")[2], flags=re.DOTALL) for text in quoted)
    named = re.compile(r"\s*(?:(?:struct|union|enum)\s+(?!switch)(\w+)|typedef.*?(\w+)\s*(?:[<\[].*)?;)")
    return {match[1] or match[2]: source for source in sources if (match := named.match(source))}


@cache
def _constants() -> dict[str, int]:
    from stellar_sdk import xdr

    enums = (each for each in vars(xdr).values() if isinstance(each, type) and issubclass(each, IntEnum))
    members = {name: member.value for each in enums for name, member in each.__members__.items()}
    return members | {name: value for name, value in vars(xdr.constants).items() if isinstance(value, int)}


def _enum(values: Iterable[int]) -> Union:
    """An enum is laid out as a union whose arms are empty."""
    return Union({value % _WORD: Field("", Fixed(0)) for value in values})


class _Parser:
    def __init__(self, source: str) -> None:
        self._tokens = deque(re.findall(r"-?\w+|\S", source))

    def definition(self) -> Type:
        if self._took("typedef"):
            return self._field().type
        del self._tokens[1]  # without its name, a definition reads as a type written in place
        if self._took("enum"):
            return _enum(_constants()[name] for name, after in pairwise(self._tokens) if after == "=")
        return self._type()

    def _type(self) -> Type:
        self._took("unsigned")
        match self._tokens.popleft():
            case "struct":
                return self._record()
            case "union":
                return self._union()
            case "bool":
                return _enum([False, True])
            case name:
                return Fixed(_WORDS_IN[name]) if name in _WORDS_IN else name

    def _record(self) -> Record:
        self._expect("{")
        fields = []
        while not self._took("}"):
            fields.append(self._field())
        return Record(fields)

    def _union(self) -> Union:
        while self._tokens.popleft() != "{":  # the discriminant is one word, whatever its type
            pass
        arms: dict[int, Field] = {}
        while not self._took("}"):
            cases: list[int] = []
            while not cases or self._tokens[0] == "case":
                self._expect("case")
                cases.append(self._number(then=":") % _WORD)
            arms |= dict.fromkeys(cases, self._field())
        return Union(arms)

    def _field(self) -> Field:
        type = self._type()
        if self._took(";"):  # void
            return Field("", type)
        if self._took("*"):
            type = Array(type, 1)
        name, is_bytes = self._tokens.popleft(), type in ("opaque", "string")
        if self._took("["):
            length = self._number(then="]")
            type = Fixed((length + 3) // 4) if is_bytes else Record([Field("", type)] * length)
        elif self._took("<"):
            most = _WORD - 1 if self._took(">") else self._number(then=">")
            type = Opaque(most) if is_bytes else Array(type, most)
        self._expect(";")
        return Field(name, type)

    def _number(self, then: str) -> int:
        token = self._tokens.popleft()
        self._expect(then)
        return _constants()[token] if token.isidentifier() else int(token, 0)

    def _took(self, token: str) -> bool:
        return self._tokens[0] == token and bool(self._tokens.popleft())

    def _expect(self, token: str) -> None:
        if not self._took(token):
            raise ValueError(f"expected {token} before {self._tokens[0]}")
