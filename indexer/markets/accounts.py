"""An admin's account, from Horizon: who can sign for it, and how busy it is."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct, field

from ledgerfold.indexer.markets.errors import NoSuchAccount, TransportError
from ledgerfold.indexer.markets.states import Account, Count, Signer
from ledgerfold.indexer.upstream import Upstream, UpstreamError

WINDOW_DAYS = 30
PAGE = 200
ENOUGH_OWN = 10  # more cost a score nothing more
MOST_PAGES = 25


class _Thresholds(Struct):
    med_threshold: Count = 0
    high_threshold: Count = 0


class _Account(Struct):
    id: str  # required, so that no other JSON passes for an account without signers
    thresholds: _Thresholds = field(default_factory=_Thresholds)
    signers: list[Signer] = []


class _Operation(Struct):
    paging_token: str
    source_account: str
    created_at: Annotated[datetime, Meta(tz=True)]


class _Records(Struct):
    records: list[_Operation]


class _Page(Struct):
    embedded: _Records = field(name="_embedded")


async def read_account(horizon: Upstream, address: str, now: int) -> Account:
    try:
        account = horizon.decode(await horizon.get(f"/accounts/{address}"), _Account)
    except UpstreamError as error:
        if error.reply and error.reply.status_code == 404:
            raise NoSuchAccount(f"{horizon.endpoint} knows no account {address}.") from None
        raise
    recent, own = await _count_operations(horizon, address, since=now - WINDOW_DAYS * 86400)
    return Account(
        high_threshold=account.thresholds.high_threshold,
        signer_count=len(account.signers),
        recent_ops=recent,
        activity_window_days=WINDOW_DAYS,
        medium_threshold=account.thresholds.med_threshold,
        signers=account.signers,
        own_ops=own,
    )


async def _count_operations(horizon: Upstream, address: str, since: int) -> tuple[int, int]:
    """Anyone's on the first page, and the account's own on as many pages as strangers have pushed them to."""
    query: dict[str, str | int] = {"order": "desc", "limit": PAGE}
    recent: list[_Operation] = []
    for _ in range(MOST_PAGES):
        page = horizon.decode(await horizon.get(f"/accounts/{address}/operations", query), _Page).embedded.records
        within = [operation for operation in page if operation.created_at.timestamp() >= since]
        recent += within
        own = sum(operation.source_account == address for operation in recent)
        if own >= ENOUGH_OWN or len(within) < PAGE:
            return min(len(recent), PAGE), min(own, ENOUGH_OWN)
        query = query | {"cursor": page[-1].paging_token}
    raise TransportError(f"{address} has over {MOST_PAGES * PAGE:,} recent operations, too many to find its own among.")
