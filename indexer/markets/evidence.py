"""Archives the replies that readings rest on, each once."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.upstream import Upstream

_REUSE_FOR = timedelta(hours=1)  # short, so that a reply expires with the readings that name it


class Evidence(NamedTuple):
    """An archived reply."""

    id: UUID
    hash: bytes


class Keeper:
    """Horizon's pages are large and seldom change, so a page that repeats is named by its earlier record."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._kept: dict[tuple[str, str, bytes], tuple[Evidence, datetime]] = {}

    def forget_old(self) -> None:
        since = datetime.now(UTC) - _REUSE_FOR
        self._kept = {call: (evidence, at) for call, (evidence, at) in self._kept.items() if at > since}

    def keep(self, replies: Iterable[Reply], subject: str, run_id: str | None) -> tuple[Evidence, ...]:
        """A reply that several markets share has the first as its subject."""
        return tuple(dict.fromkeys(self._keep(reply, subject, run_id) for reply in replies))

    def _keep(self, reply: Reply, subject: str, run_id: str | None) -> Evidence:
        call = (reply.endpoint, str(reply.request_params), reply.hash)
        evidence = Evidence(reply.id, reply.hash)
        if reply.error_message:  # already recorded, and yet to be told whose it is
            self._upstream.keep(reply, subject=subject, collection_run_id=run_id)
            return evidence
        if call not in self._kept:
            self._upstream.keep(reply, subject=subject, collection_run_id=run_id, whole=True)
            self._kept[call] = evidence, reply.collected_at
        return self._kept[call][0]
