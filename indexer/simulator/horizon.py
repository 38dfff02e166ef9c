"""The two routes of Horizon that describe an account."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from aiohttp import web

MAX_LIMIT = 200
MISSING = '{"title":"Resource Missing","status":404}'


class Operation(NamedTuple):
    source: str
    at: int


@dataclass
class Account:
    signers: dict[str, int]  # weights by key, the master key included
    medium_threshold: int = 0
    high_threshold: int = 0
    operations: list[Operation] = field(default_factory=list)  # oldest first
    history_from: int = 0  # the time before which Horizon has dropped its operations


def answer(accounts: Mapping[str, Account], request: web.Request) -> dict[str, object]:
    address = request.match_info["id"]
    if (account := accounts.get(address)) is None:
        raise _missing()
    if request.match_info["operations"]:
        if not (kept := [each for each in account.operations if each.at >= account.history_from]):
            raise _missing()
        return {"_embedded": {"records": _page(kept, request.query)}}
    sent = [operation.at for operation in account.operations if operation.source == address]
    return ({"sequence_time": str(max(sent))} if sent else {}) | {
        "id": address,
        "account_id": address,
        "thresholds": {
            "low_threshold": 0,
            "med_threshold": account.medium_threshold,
            "high_threshold": account.high_threshold,
        },
        "signers": [
            {"weight": weight, "key": key, "type": "ed25519_public_key"} for key, weight in account.signers.items()
        ],
    }


def _missing() -> web.HTTPNotFound:
    return web.HTTPNotFound(text=MISSING, content_type="application/problem+json")


def _page(operations: list[Operation], query: Mapping[str, str]) -> list[dict[str, object]]:
    limit, cursor = query.get("limit", "10"), query.get("cursor", "0")
    if not (limit.isdecimal() and cursor.isdecimal() and 0 < int(limit) <= MAX_LIMIT):
        raise web.HTTPBadRequest
    numbered = list(enumerate(operations, 1))
    page = numbered[: int(cursor) - 1 if int(cursor) else None][::-1]
    if query.get("order") != "desc":
        page = numbered[int(cursor) :]
    return [
        {
            "id": str(number),
            "paging_token": str(number),
            "source_account": source,
            "type": "payment",
            "created_at": datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        }
        for number, (source, at) in page[: int(limit)]
    ]
