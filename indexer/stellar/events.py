"""An event as the chain gives it: the fact that is logged and folded."""

import base64
import binascii
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct, field

from ledgerfold.indexer.memo import Memo
from ledgerfold.indexer.stellar.position import LAST_OPERATION, LAST_TRANSACTION, Position, parts_of
from ledgerfold.indexer.stellar.values import symbol_of

symbols = Memo(symbol_of)

# Text that a node sent in place of base64 is kept behind this mark. No value starts with it, so it never decodes.
_NOT_BASE64 = b"\xffnot base64:"


class RawEvent(Struct, gc=False):
    """The field names on the right are the RPC's, so a reply parses straight into these."""

    id: Position
    ledger: int
    closed_at: Annotated[datetime, Meta(tz=True)] = field(name="ledgerClosedAt")
    tx_hash: Annotated[str, Meta(min_length=64, max_length=64)] = field(name="txHash")
    value: bytes
    topics: tuple[bytes, ...] = field(name="topic", default=())
    contract: Annotated[str, Meta(max_length=56)] = field(name="contractId", default="")
    type: str = "contract"
    successful: bool = field(name="inSuccessfulContractCall", default=True)

    @property
    def symbol(self) -> str | None:
        return symbols[self.topics[0]] if self.topics else None

    @property
    def transaction(self) -> int:
        """A number that the events of one transaction share, and no others."""
        return int(self.id[:19]) >> 12

    @property
    def is_network_fee(self) -> bool:
        """Whether it stands where the network charges and refunds fees. No contract can emit an event there."""
        _, transaction, operation, _ = parts_of(self.id)
        return transaction in (0, LAST_TRANSACTION) or operation == LAST_OPERATION

    @property
    def rolled_back(self) -> bool:
        """Up to version 22 the RPC also served the events of failed calls, which never took effect."""
        return not self.successful and not self.is_network_fee


def from_base64(text: str) -> bytes:
    try:
        return binascii.a2b_base64(text, strict_mode=True)
    except ValueError:
        return _NOT_BASE64 + text.encode()


def to_base64(xdr: bytes) -> str:
    if xdr.startswith(_NOT_BASE64):
        return xdr.removeprefix(_NOT_BASE64).decode(errors="replace")
    return base64.b64encode(xdr).decode()
