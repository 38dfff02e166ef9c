"""The code that a contract runs, and the SEP-48 spec inside it."""

from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from ledgerfold.indexer.stellar.entries import instance_key, read_entries, storage_key
from ledgerfold.indexer.stellar.rpc import Rpc, RpcError
from ledgerfold.schema.errors import LedgerfoldError

if TYPE_CHECKING:
    from stellar_sdk.sep.contract_spec import ContractSpec
    from stellar_sdk.xdr import ContractExecutableExternalRef, LedgerEntryData

MAX_WASM_BYTES = 2**20  # the network takes 128 KiB, but a build that is not optimised is larger


class Code(NamedTuple):
    wasm: bytes | None = None  # None for an asset, and where the node no longer has it
    is_asset: bool = False
    archived: bool = False
    owner: str | None = None  # the contract that chooses the code, for an external reference


async def read_code(rpc: Rpc, contract: str) -> Code | None:
    """None if no such contract is deployed. An archived entry still holds its data, so it is read like any other."""
    from stellar_sdk import Address, xdr

    found, archived = await _read(rpc, instance_key(contract))
    if found is None:
        return None
    if not found.contract_data or not found.contract_data.val.instance:
        raise RpcError("getLedgerEntries gave an entry that is not a contract's instance")
    executable, owner = found.contract_data.val.instance.executable, None
    if executable.type == xdr.ContractExecutableType.CONTRACT_EXECUTABLE_STELLAR_ASSET:
        return Code(is_asset=True, archived=archived)
    digest = executable.wasm_hash.hash if executable.wasm_hash else None
    if reference := executable.external_ref:
        owner = Address.from_xdr_sc_address(reference.executable_owner).address
        digest = await _referenced_hash(rpc, owner, reference)
    if digest is None:
        return Code(archived=archived, owner=owner)
    key = xdr.LedgerKey(xdr.LedgerEntryType.CONTRACT_CODE, contract_code=xdr.LedgerKeyContractCode(xdr.Hash(digest)))
    found, code_archived = await _read(rpc, key.to_xdr())
    wasm = found.contract_code.code if found and found.contract_code else None
    if wasm is not None and sha256(wasm).digest() != digest:
        raise RpcError("getLedgerEntries gave Wasm that does not have the hash that was asked for")
    return Code(wasm, archived=archived or code_archived, owner=owner)


async def _referenced_hash(rpc: Rpc, owner: str, reference: "ContractExecutableExternalRef") -> bytes | None:
    from stellar_sdk import xdr

    tag = xdr.SCVal(xdr.SCValType.SCV_EXECUTABLE_TAG, executable_tag=reference.tag)
    found, _ = await _read(rpc, storage_key(owner, tag))
    held = found.contract_data.val.bytes if found and found.contract_data else None
    return held.sc_bytes if held and len(held.sc_bytes) == 32 else None


async def _read(rpc: Rpc, key: str) -> tuple["LedgerEntryData | None", bool]:
    """The entry, and whether it is archived."""
    from stellar_sdk.xdr import LedgerEntryData

    entry = (await read_entries(rpc, [key]))[key]
    try:
        return LedgerEntryData.from_xdr(entry.xdr) if entry.xdr else None, entry.archived
    except (ValueError, EOFError) as error:
        raise RpcError("getLedgerEntries gave an entry that is not XDR") from error


class UnreadableSpec(LedgerfoldError):
    """The bytes are not Wasm, or its spec is not XDR that the SDK knows."""


def spec_of(wasm: bytes) -> "ContractSpec":
    """It has no entries if the Wasm has no spec."""
    from stellar_sdk.sep.contract_spec import ContractSpec
    from stellar_sdk.sep.exceptions import InvalidWasmError

    if len(wasm) > MAX_WASM_BYTES:
        raise LedgerfoldError(f"The Wasm is over {MAX_WASM_BYTES:,} bytes. Give the optimised build that is deployed.")
    try:
        return ContractSpec.from_wasm(wasm)
    except InvalidWasmError as error:
        raise UnreadableSpec(f"The contract's spec cannot be read. {error}") from error
    except RecursionError:
        raise UnreadableSpec("The contract's spec cannot be read: it is nested too deeply.") from None
