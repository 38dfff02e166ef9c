"""The digest of events: a SHA-256 for each ledger, over those for each bucket, and over those for the whole.

Auditors recompute this from docs/auditing.md, so none of it may ever change.
"""

from collections.abc import Iterable
from hashlib import sha256

import msgspec

from ledgerfold.indexer.memo import Memo
from ledgerfold.indexer.stellar.events import RawEvent, to_base64

BUCKET = 10_000  # ledgers

_encode = msgspec.json.Encoder().encode
_topic_texts = Memo(to_base64)


def line_of(event: RawEvent) -> bytes:
    flags = event.type == "system", event.rolled_back, event.type == "imported"
    xdr = [_topic_texts[topic] for topic in event.topics], to_base64(event.value)
    return _encode((event.id, event.closed_at, event.contract or None, event.tx_hash, *flags, *xdr)) + b"\n"


def hash_of(parts: Iterable[bytes]) -> bytes:
    return sha256(b"".join(parts)).digest()


class Digester:
    """Takes lines in chain order, in flat memory."""

    def __init__(self) -> None:
        self.count = 0
        self._at = 0
        self._ledger, self._bucket, self._whole = sha256(), sha256(), sha256()

    def add(self, ledger: int, line: bytes) -> None:
        if self.count and ledger != self._at:
            self._bucket.update(self._ledger.digest())
            self._ledger = sha256()
            if ledger // BUCKET != self._at // BUCKET:
                self._whole.update(self._bucket.digest())
                self._bucket = sha256()
        self._ledger.update(line)
        self._at = ledger
        self.count += 1

    def digest(self) -> str:
        bucket, whole = self._bucket.copy(), self._whole.copy()
        if self.count:
            bucket.update(self._ledger.digest())
            whole.update(bucket.digest())
        return whole.hexdigest()
