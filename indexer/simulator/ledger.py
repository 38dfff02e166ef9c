"""The open ledger, which numbers events as the RPC does."""

from collections.abc import Sequence
from enum import StrEnum
from hashlib import sha256

import msgspec

from ledgerfold.indexer.stellar.position import LAST_OPERATION, LAST_TRANSACTION, Position, position_at
from ledgerfold.schema.errors import LedgerfoldError

Xdr = bytes | str
"""Bytes are served as base64; a string is served as it is."""


class Stage(StrEnum):
    """When a fee event happens."""

    BEFORE = "before"  # the charge
    AFTER_TRANSACTION = "after_transaction"  # a refund, up to protocol 22
    AFTER_ALL = "after_all"  # a refund, from protocol 23


class Event(msgspec.Struct, rename="camel", gc=False):
    type: str
    ledger: int
    ledger_closed_at: str
    contract_id: str
    id: Position
    operation_index: int
    transaction_index: int
    tx_hash: str
    in_successful_contract_call: bool
    topic: tuple[Xdr, ...] | msgspec.UnsetType
    value: Xdr


class OpenLedger:
    def __init__(self, sequence: int, salt: bytes) -> None:
        self.sequence = sequence
        self.events: list[Event] = []
        self._salt = salt
        self._transaction = 0
        self._hash = ""
        self._operation = -1
        self._paid_ahead = False
        self._counts: dict[tuple[int, int], int] = {}

    def emit(
        self, type: str, contract: str, topics: Sequence[Xdr], value: Xdr, same_transaction: bool, same_operation: bool
    ) -> Position:
        if not self._transaction or not (same_transaction or same_operation or self._paid_ahead):
            self._begin_transaction()
        if self._operation < 0 or not same_operation:
            if self._operation + 1 == LAST_OPERATION:
                raise LedgerfoldError(f"A transaction holds at most {LAST_OPERATION} operations. Start another.")
            self._operation += 1
        self._paid_ahead = False
        return self._add((self._transaction, self._operation), type, contract, topics, value, True)

    def charge_fee(self, contract: str, topics: Sequence[Xdr], value: Xdr, stage: Stage, successful: bool) -> Position:
        if stage is Stage.BEFORE or not self._transaction:
            self._begin_transaction()
        self._paid_ahead = stage is Stage.BEFORE and successful
        place = {
            Stage.BEFORE: (0, 0),
            Stage.AFTER_TRANSACTION: (self._transaction, LAST_OPERATION),
            Stage.AFTER_ALL: (LAST_TRANSACTION, 0),
        }[stage]
        return self._add(place, "contract", contract, topics, value, successful)

    def _begin_transaction(self) -> None:
        if self._transaction + 1 == LAST_TRANSACTION:
            raise LedgerfoldError(f"A ledger holds at most {LAST_TRANSACTION - 1} transactions. Close it first.")
        self._transaction += 1
        self._operation = -1
        self._hash = sha256(b"%b %d %d" % (self._salt, self.sequence, self._transaction)).hexdigest()

    def _add(
        self, place: tuple[int, int], type: str, contract: str, topics: Sequence[Xdr], value: Xdr, successful: bool
    ) -> Position:
        transaction, operation = place
        index = self._counts[place] = self._counts.get(place, -1) + 1
        id = position_at(self.sequence, transaction, operation, index)
        topic = tuple(topics) or msgspec.UNSET
        self.events.append(
            Event(type, self.sequence, "", contract, id, operation, transaction, self._hash, successful, topic, value)
        )
        return id
