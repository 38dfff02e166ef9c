"""An admin's account, from Horizon: who can sign for it, and how busy it is."""

from datetime import datetime
from typing import Annotated, TypeVar

from msgspec import Meta, Struct, field

from ledgerfold.indexer.markets.errors import NoSuchAccount
from ledgerfold.indexer.markets.states import Account, Count, Signer
from ledgerfold.indexer.upstream import Upstream, UpstreamError

T = TypeVar("T")

WINDOW_DAYS = 30
PAGE = 200
_DAY = 86400


class _Thresholds(Struct):
    med_threshold: Count = 0
    high_threshold: Count = 0


class _Account(Struct):
    id: str  # required, so that no other JSON passes for an account without signers
    thresholds: _Thresholds = field(default_factory=_Thresholds)
    signers: list[Signer] = []
    sequence_time: Count = 0  # of its last transaction; absent if it has sent none since protocol 19


class _Operation(Struct):
    created_at: Annotated[datetime, Meta(tz=True)]


class _Records(Struct):
    records: list[_Operation]


class _Page(Struct):
    embedded: _Records = field(name="_embedded")


async def read_account(horizon: Upstream, address: str, now: int) -> Account:
    if not (account := await _find(horizon, f"/accounts/{address}", _Account)):
        raise NoSuchAccount(f"{horizon.endpoint} knows no account {address}.")
    # Its operations are missing, not empty, once all of them are older than the history that Horizon keeps.
    page = await _find(horizon, f"/accounts/{address}/operations", _Page, order="desc", limit=PAGE)
    operations = page.embedded.records if page else []
    return Account(
        high_threshold=account.thresholds.high_threshold,
        signer_count=len(account.signers),
        recent_ops=sum(now - each.created_at.timestamp() <= WINDOW_DAYS * _DAY for each in operations),
        activity_window_days=WINDOW_DAYS,
        medium_threshold=account.thresholds.med_threshold,
        signers=account.signers,
        idle_days=min(max(0, now - account.sequence_time) // _DAY, WINDOW_DAYS),
    )


async def _find(horizon: Upstream, path: str, shape: type[T], **query: str | int) -> T | None:
    try:
        return horizon.decode(await horizon.get(path, query or None), shape)
    except UpstreamError as error:
        # By Horizon's own title for it, since a proxy's 404 says nothing about the account.
        if (reply := error.reply) and reply.status_code == 404 and b"Resource Missing" in (reply.body or b""):
            return None
        raise


def unfunded(address: str) -> Account:
    """Anyone can make an account by funding it, so one that does not exist is read as the account it would become."""
    return Account(0, 1, 0, WINDOW_DAYS, medium_threshold=0, signers=[Signer(address, 1)], idle_days=WINDOW_DAYS)
