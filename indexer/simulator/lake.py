"""A chain, written out as a SEP-54 data lake."""

import json
from pathlib import Path

import zstandard

from ledgerfold.indexer.simulator.chain import Chain
from ledgerfold.indexer.simulator.metadata import close_meta_batch


def write_lake(
    chain: Chain, folder: Path, *, ledgers_per_batch: int = 1, batches_per_partition: int = 64_000, suffix: str = "zst"
) -> dict[int, Path]:
    """Write every closed ledger, and return the object that holds each. The batches at either end may be short."""
    folder.mkdir(parents=True, exist_ok=True)
    config = {
        "networkPassphrase": chain.passphrase,
        "version": "1.0",
        "compression": "zstd",
        "ledgersPerBatch": ledgers_per_batch,
        "batchesPerPartition": batches_per_partition,
    }
    (folder / ".config.json").write_text(json.dumps(config))
    compress = zstandard.ZstdCompressor(write_content_size=False, write_checksum=True).compress
    objects: dict[int, Path] = {}
    for start in range(
        chain.first_ledger // ledgers_per_batch * ledgers_per_batch, chain.latest + 1, ledgers_per_batch
    ):
        partition = _name(start, ledgers_per_batch * batches_per_partition) if batches_per_partition > 1 else ""
        path = folder / partition / f"{_name(start, ledgers_per_batch)}.xdr.{suffix}"
        first, last = max(start, chain.first_ledger), min(start + ledgers_per_batch - 1, chain.latest)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(compress(close_meta_batch(chain, first, last)))
        objects |= dict.fromkeys(range(first, last + 1), path)
    return objects


def _name(ledger: int, size: int) -> str:
    first = ledger - ledger % size
    return f"{0xFFFFFFFF - first:08X}--{first}" + (f"-{first + size - 1}" if size > 1 else "")
