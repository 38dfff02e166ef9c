"""A SEP-54 data lake: its layout, and the ledgers in its objects."""

from typing import Annotated, Literal

import msgspec
import zstandard
from msgspec import Meta, Struct

from ledgerfold.indexer.archive.recorder import Recorder
from ledgerfold.indexer.archive.replies import Reply
from ledgerfold.indexer.backfill.sources import CORES, Decoders, Fault, Part
from ledgerfold.indexer.backfill.stores import MAX_OBJECT_BYTES, Store
from ledgerfold.indexer.stellar.ledgers import Ledger, MalformedLedger, read_batch
from ledgerfold.schema.errors import LedgerfoldError

_UNPACK_AT_ONCE = 4096  # bytes, which can unpack to 128 MiB at most
_CONFIG = ".config.json"
_LEDGERS_AHEAD = 64  # enough to hide a distant bucket's latency


class Layout(Struct, rename="camel"):
    network_passphrase: Annotated[str, Meta(pattern=r"^[^\x00]{1,200}$")]
    ledgers_per_batch: Annotated[int, Meta(ge=1, lt=2**32)]
    batches_per_partition: Annotated[int, Meta(ge=0, lt=2**32)]
    compression: Literal["zstd"] = "zstd"

    def key(self, ledger: int) -> str:
        """Without its suffix."""
        batch, batches = self.ledgers_per_batch, self.batches_per_partition
        return "/".join(_unit(ledger, size) for size in ([batch * batches, batch] if batches > 1 else [batch]))


def _unit(ledger: int, size: int) -> str:
    first = ledger - ledger % size
    return f"{0xFFFFFFFF - first:08X}--{first}" + (f"-{first + size - 1}" if size > 1 else "")


class Lake:
    def __init__(self, store: Store, recorder: Recorder) -> None:
        """Call `open` next."""
        self._store, self._recorder, self.name = store, recorder, store.name
        self._suffixes = [".xdr.zst", ".xdr.zstd"]  # Galexie wrote the second before version 23

    async def open(self) -> None:
        reply = await self._store.get(_CONFIG)
        self._recorder.record(reply)
        if reply.error_message:
            advice = " If the bucket is in another region, set AWS_REGION." if self.name.startswith("s3:") else ""
            raise LedgerfoldError(
                f"{_CONFIG} of the lake at {self.name} {reply.error_message}. "
                f"Give --lake the folder that holds that file.{advice}"
            )
        try:
            self._layout = msgspec.json.decode((reply.body or b"").decode("utf-8-sig"), type=Layout)
        except ValueError as error:
            raise LedgerfoldError(
                f"{_CONFIG} at {self.name} does not describe a SEP-54 lake: {self._store.quote(error)}."
            ) from None
        self.passphrase, self.size = self._layout.network_passphrase, self._layout.ledgers_per_batch
        self.ahead = max(CORES + 1, max(_LEDGERS_AHEAD, 4 * CORES) // self.size)

    async def read(self, ledgers: range, decoders: Decoders) -> list[Part | Fault]:
        key, reply = await self._find(ledgers.start)
        found: list[Ledger] = []
        if not reply.error_message:
            try:
                found = [each for each in await decoders.run(_decode, reply.body or b"") if each.sequence in ledgers]
            except MalformedLedger as error:
                reply.error_message = f"is corrupt: {self._store.quote(error)}"
        self._recorder.record(reply := reply.without_body())
        unreachable = reply.error_kind is not None
        lacks = Fault(ledgers, f"{key} {reply.error_message or 'holds other ledgers'}", unreachable)
        if not found:
            return [lacks]
        before, after = range(ledgers.start, found[0].sequence), range(found[-1].sequence + 1, ledgers.stop)
        parts: list[Part | Fault] = [
            lacks._replace(ledgers=before),
            Part(key, found, reply),
            lacks._replace(ledgers=after),
        ]
        return [each for each in parts if each.ledgers]

    async def _find(self, ledger: int) -> tuple[str, Reply]:
        """Tries first the suffix that was found last."""
        stem, (usual, other) = self._layout.key(ledger), self._suffixes
        reply = await self._store.get(stem + usual)
        if (
            reply.outcome == "client_error"
            and (second := await self._store.get(stem + other)).outcome != "client_error"
        ):
            self._suffixes = [other, usual]
            return stem + other, second
        return stem + usual, reply


def _decode(packed: bytes, contracts: frozenset[str] | None) -> list[Ledger]:
    return read_batch(unpack(packed), contracts)


def unpack(packed: bytes, most: int = MAX_OBJECT_BYTES) -> bytes:
    """A frame need not state its size. One that is cut short must be noticed here, as a ledger may be only skimmed."""
    chunks, size, at = [], 0, 0
    while at < len(packed):
        frame = zstandard.ZstdDecompressor().decompressobj(write_size=2**18)
        while not frame.eof:
            if not (some := packed[at : at + _UNPACK_AT_ONCE]):
                raise MalformedLedger("it is cut short")
            try:
                chunks.append(frame.decompress(some))
            except zstandard.ZstdError as error:
                raise MalformedLedger(str(error)) from None
            at += len(some) - len(frame.unused_data)
            if (size := size + len(chunks[-1])) > most:
                raise MalformedLedger(f"it unpacks to more than the limit of {most:,} bytes")
    return b"".join(chunks)
