"""The parameters and the forms of values that many of these routes share."""

import re

from ledgerfold.api.parameters import Parameter, matching, text_schema
from ledgerfold.indexer.stellar import addresses

DEFAULT_LIMIT, _MAX_LIMIT = 50, 200
_BEYOND_ANY_ID = 2**53


def number(text: str) -> int:
    """One that is too large to exist is no error: it simply matches nothing."""
    if not re.fullmatch("[0-9]+", text):
        raise ValueError
    return min(int(text.lstrip("0")[:17] or "0"), _BEYOND_ANY_ID)


def _limit(text: str) -> int:
    if not 1 <= (limit := number(text)) <= _MAX_LIMIT:
        raise ValueError
    return limit


def account(text: str) -> str:
    """The canonical form of an account or a contract. A muxed address stands for its account."""
    xdr = addresses.from_strkey(text.upper() if text.isascii() else "")
    if text[0] not in "GCMgcm":
        raise ValueError
    return addresses.to_strkey(bytes(8) + xdr[-32:]) if text[0] in "Mm" else text.upper()


def number_parameter(name: str, place: str = "query") -> Parameter[int]:
    return Parameter(name, "digits only", number, {"type": "integer", "minimum": 0}, place)


def address_parameter(name: str, place: str = "query") -> Parameter[str]:
    return Parameter(name, "a G…, C… or M… address", account, text_schema("[A-Z2-7]{56,69}"), place)


def text_parameter(name: str) -> Parameter[str]:
    """For an exact match on anything that Postgres can hold."""
    return Parameter(name, "UTF-8 text with no NUL", matching("[^\0\ud800-\udfff]+"), {"type": "string"})


LIMIT = Parameter(
    "limit",
    f"a whole number from 1 to {_MAX_LIMIT}",
    _limit,
    {"type": "integer", "minimum": 1, "maximum": _MAX_LIMIT, "default": DEFAULT_LIMIT},
)


def known_hash(tx_hash: str) -> str | None:
    """An imported event whose transaction was not recorded is logged with a hash of zeros."""
    return tx_hash if tx_hash.strip("0") else None
