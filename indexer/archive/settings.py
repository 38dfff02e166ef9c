"""What the archive keeps, and for how long."""

from msgspec import Struct

from ledgerfold.indexer.archive.retention import PRUNE_BATCH


class ArchiveSettings(Struct, frozen=True):
    enabled: bool = True
    retention_days: int = 30
    max_body_bytes: int = 2**18
    prune_batch: int = PRUNE_BATCH
    secrets: tuple[str, ...] = ()  # that no server is sent. The recorder learns an endpoint's as it is used
    queue_replies: int = 10_000
    queue_bytes: int = 256 * 2**20


DEFAULTS = ArchiveSettings()
