"""A closed ledger as its `LedgerCloseMeta`, worked out from its events only when asked for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

import msgspec
from stellar_sdk import StrKey, xdr

from ledgerfold.indexer.simulator.chain import Chain
from ledgerfold.indexer.stellar.position import LAST_OPERATION, LAST_TRANSACTION, Position, parts_of, position_at
from ledgerfold.schema.errors import LedgerfoldError

_NONE = bytes(4)  # an empty list, an absent option or an empty extension


class _Event(msgspec.Struct, rename="camel"):
    id: Position
    type: str
    contract_id: str
    tx_hash: str
    value: bytes
    topic: list[bytes] = []
    in_successful_contract_call: bool = True

    def packed(self) -> bytes:
        contract = _word(True) + StrKey.decode_contract(self.contract_id) if self.contract_id else _NONE
        kind = _word(xdr.ContractEventType[self.type.upper()])
        return _NONE + contract + kind + _word(0) + _list(self.topic) + self.value


@dataclass
class _Transaction:
    hash: bytes = bytes(32)
    number: int | None = None  # unknown when its only events are fees, which stand before or after all transactions
    charged: bool = False
    successful: bool = True
    operations: defaultdict[int, list[bytes]] = field(default_factory=lambda: defaultdict(list))
    fees: list[bytes] = field(default_factory=list)

    def add(self, event: _Event) -> None:
        _, number, operation, _ = parts_of(event.id)
        stages = xdr.TransactionEventStage
        self.successful &= event.in_successful_contract_call
        if number == 0:
            self.charged = True
            self.fees.append(_word(stages.TRANSACTION_EVENT_STAGE_BEFORE_ALL_TXS) + event.packed())
        elif number == LAST_TRANSACTION:
            self.fees.append(_word(stages.TRANSACTION_EVENT_STAGE_AFTER_ALL_TXS) + event.packed())
        elif operation == LAST_OPERATION:
            self.number = number
            self.fees.append(_word(stages.TRANSACTION_EVENT_STAGE_AFTER_TX) + event.packed())
        else:
            self.number = number
            self.operations[operation].append(event.packed())

    def packed(self) -> bytes:
        """A `TransactionResultMetaV1` with meta v4, which changes no ledger entry."""
        code = xdr.TransactionResultCode.txSUCCESS if self.successful else xdr.TransactionResultCode.txFAILED
        result = self.hash + bytes(8) + _word(code) + _NONE * 2
        last = max(self.operations, default=-1)
        operations = [_NONE * 2 + _list(self.operations[index]) for index in range(last + 1)]
        meta = _word(4) + _NONE * 2 + _list(operations) + _NONE * 2 + _list(self.fees) + _NONE
        return _NONE + result + _NONE + meta + _NONE


def close_meta(chain: Chain, ledger: int) -> bytes:
    """A `LedgerCloseMeta` v2 with each transaction's result and events. Its transaction set is empty."""
    with chain.lock:
        if not chain.first_ledger <= ledger <= chain.latest:
            raise LedgerfoldError(f"Ledger {ledger} is not closed: give {chain.first_ledger} to {chain.latest}.")
        entry = chain.headers.history_entry(ledger)
        start, stop = (chain.closed.row_at(position_at(each)) for each in (ledger, ledger + 1))
        events = [msgspec.json.decode(event, type=_Event) for event in chain.closed.rendered[start:stop]]
    transaction_set = _word(1) + entry[36:68] + _NONE
    results = _list([transaction.packed() for transaction in _in_apply_order(events)])
    return _word(2) + _NONE + entry + transaction_set + results + _NONE * 2 + bytes(8) + _NONE


def close_meta_batch(chain: Chain, first: int, last: int) -> bytes:
    """A `LedgerCloseMetaBatch`, not compressed."""
    return _word(first) + _word(last) + _list([close_meta(chain, ledger) for ledger in range(first, last + 1)])


def _in_apply_order(events: list[_Event]) -> list[_Transaction]:
    by_hash: dict[str, _Transaction] = {}
    for event in events:
        by_hash.setdefault(event.tx_hash, _Transaction(bytes.fromhex(event.tx_hash))).add(event)
    numbered = {each.number: each for each in by_hash.values() if each.number}
    # The rest take the free numbers in the order of their charges. One that was never charged opened the ledger.
    rest = sorted((each for each in by_hash.values() if not each.number), key=lambda each: each.charged)
    numbered |= dict(zip((number for number in count(1) if number not in numbered), rest, strict=False))
    return [numbered.get(number) or _Transaction() for number in range(1, max(numbered, default=0) + 1)]


def _word(number: int) -> bytes:
    return number.to_bytes(4, signed=True)


def _list(items: Sequence[bytes]) -> bytes:
    return _word(len(items)) + b"".join(items)
