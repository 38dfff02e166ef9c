"""The methods that read contract state."""

from typing import Any

import msgspec
from stellar_sdk import Address, xdr

from ledgerfold.indexer.simulator.node import View
from ledgerfold.indexer.simulator.protocol import INVALID_PARAMS, RpcError, parse
from ledgerfold.indexer.simulator.state import ContractError

MAX_KEYS = 200
LEDGERS_TO_LIVE = 2_073_600

_NO_FUNCTION = (
    "HostError: Error(WasmVm, MissingValue)\n\nEvent log (newest first):\n"
    '   0: [Diagnostic Event] data:["trying to invoke non-existent contract function", {}]'
)
_NO_EXTENSION = bytes(4)
_NO_RESOURCES = bytes(32)  # a SorobanTransactionData with an empty footprint


class _EntriesRequest(msgspec.Struct):
    keys: list[str] = []


def get_ledger_entries(view: View, params: Any) -> dict[str, object]:
    keys = parse(params, _EntriesRequest).keys
    if len(keys) > MAX_KEYS:
        raise RpcError(INVALID_PARAMS, f"key count ({len(keys)}) exceeds maximum supported ({MAX_KEYS})")
    entries = []
    for index, text in enumerate(keys):
        try:
            key = xdr.LedgerKey.from_xdr(text)
        except (ValueError, EOFError) as error:
            raise RpcError(INVALID_PARAMS, f"cannot unmarshal key value {text} at index {index}") from error
        if key.type == xdr.LedgerEntryType.TTL:
            raise RpcError(INVALID_PARAMS, "ledger ttl entries cannot be queried directly")
        if entry := view.chain.state.entries.get(key.to_xdr_bytes()):
            entries.append(
                {
                    "key": text,
                    "xdr": entry.data,
                    "lastModifiedLedgerSeq": entry.last_modified,
                    "liveUntilLedgerSeq": 0 if entry.archived else view.latest + LEDGERS_TO_LIVE,
                    "extXdr": _NO_EXTENSION,
                }
            )
    return {"entries": entries, "latestLedger": view.latest}


class _SimulationRequest(msgspec.Struct):
    transaction: str = ""


def simulate_transaction(view: View, params: Any) -> dict[str, object]:
    """A call that fails is still a result, with an `error` string."""
    return {**_simulate(view, parse(params, _SimulationRequest).transaction), "latestLedger": view.latest}


def _simulate(view: View, transaction: str) -> dict[str, object]:
    try:
        envelope = xdr.TransactionEnvelope.from_xdr(transaction)
    except (ValueError, EOFError):
        return {"error": "Could not unmarshal transaction"}
    operations = envelope.v1.tx.operations if envelope.v1 else []
    if len(operations) != 1:
        return {"error": "Transaction contains more than one operation"}
    invocation = operations[0].body.invoke_host_function_op
    if not invocation or not (call := invocation.host_function.invoke_contract):
        return {"error": "Transaction contains unsupported operation type"}
    contract = Address.from_xdr_sc_address(call.contract_address).address
    name = call.function_name.sc_symbol.decode()
    function = view.chain.state.functions.get((contract, name))
    if not function:
        return {"error": _NO_FUNCTION.format(name)}
    try:
        value = function(*(argument.to_xdr_bytes() for argument in call.args))
    except ContractError as error:
        return {"error": f"HostError: Error(Contract, #{error})"}
    return {"transactionData": _NO_RESOURCES, "minResourceFee": "0", "results": [{"auth": [], "xdr": value}]}
