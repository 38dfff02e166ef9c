"""What the chain holds now: ledger entries, and the answers of read-only contract calls."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256

from stellar_sdk import Address, xdr

from ledgerfold.indexer.simulator.horizon import Account

_PERSISTENT = xdr.ContractDataDurability.PERSISTENT
_INSTANCE = xdr.SCVal(xdr.SCValType.SCV_LEDGER_KEY_CONTRACT_INSTANCE)


class ContractError(Exception):
    """Raised with a number by a simulated contract function, to fail with that contract error."""


@dataclass
class Entry:
    data: bytes
    last_modified: int
    archived: bool = False


class State:
    """Each method that writes an entry returns it, so that a test can set `archived`."""

    def __init__(self, ledger: Callable[[], int]) -> None:
        self.entries: dict[bytes, Entry] = {}
        self.functions: dict[tuple[str, str], Callable[..., bytes]] = {}
        self.accounts: dict[str, Account] = {}  # as Horizon serves them
        self._ledger = ledger
        self._storage: dict[str, Mapping[bytes, bytes]] = {}  # by contract, as last given to `replace`

    def define(self, contract: str, function: str, answer: Callable[..., bytes]) -> None:
        """Answer simulateTransaction with `answer(*arguments)`. The arguments and the result are ScVal XDR."""
        self.functions[contract, function] = answer

    def store(self, contract: str, key: bytes, value: bytes) -> Entry:
        """Write a persistent entry, whose key and value are ScVal XDR."""
        return self._store(contract, xdr.SCVal.from_xdr_bytes(key), xdr.SCVal.from_xdr_bytes(value))

    def replace(self, contract: str, storage: Mapping[bytes, bytes], *, instance: Mapping[bytes, bytes]) -> None:
        """Make these a contract's persistent entries and its instance's, touching only those that have changed."""
        parse, before = xdr.SCVal.from_xdr_bytes, self._storage.get(contract, {})
        kind = xdr.ContractExecutableType.CONTRACT_EXECUTABLE_WASM
        held = xdr.SCContractInstance(
            xdr.ContractExecutable(kind, wasm_hash=_hash_of(b"")),
            xdr.SCMap([xdr.SCMapEntry(parse(key), parse(value)) for key, value in sorted(instance.items())]),
        )
        whole = xdr.SCVal(xdr.SCValType.SCV_CONTRACT_INSTANCE, instance=held)
        after = self._storage[contract] = {**storage, _INSTANCE.to_xdr_bytes(): whole.to_xdr_bytes()}
        for key in before.keys() - after.keys():
            del self.entries[_ledger_key(contract, parse(key)).to_xdr_bytes()]
        for key, value in after.items() - before.items():
            self.store(contract, key, value)

    def entry(self, contract: str, key: bytes) -> Entry:
        return self.entries[_ledger_key(contract, xdr.SCVal.from_xdr_bytes(key)).to_xdr_bytes()]

    def upload(self, wasm: bytes) -> Entry:
        kind = xdr.LedgerEntryType.CONTRACT_CODE
        code = xdr.ContractCodeEntry(xdr.ContractCodeEntryExt(0), _hash_of(wasm), wasm)
        key = xdr.LedgerKey(kind, contract_code=xdr.LedgerKeyContractCode(code.hash))
        return self._put(key, xdr.LedgerEntryData(kind, contract_code=code))

    def deploy(self, contract: str, wasm: bytes) -> Entry:
        self.upload(wasm)
        kind = xdr.ContractExecutableType.CONTRACT_EXECUTABLE_WASM
        return self._instantiate(contract, xdr.ContractExecutable(kind, wasm_hash=_hash_of(wasm)))

    def deploy_asset(self, contract: str) -> Entry:
        kind = xdr.ContractExecutableType.CONTRACT_EXECUTABLE_STELLAR_ASSET
        return self._instantiate(contract, xdr.ContractExecutable(kind))

    def deploy_reference(self, contract: str, wasm: bytes, *, owner: str, tag: str) -> Entry:
        """Deploy a contract that runs whatever code its owner keeps under `tag`."""
        self.upload(wasm)
        name = xdr.SCString(tag.encode())
        self._store(
            owner,
            xdr.SCVal(xdr.SCValType.SCV_EXECUTABLE_TAG, executable_tag=name),
            xdr.SCVal(xdr.SCValType.SCV_BYTES, bytes=xdr.SCBytes(_hash_of(wasm).hash)),
        )
        kind = xdr.ContractExecutableType.CONTRACT_EXECUTABLE_EXTERNAL_REF
        reference = xdr.ContractExecutableExternalRef(Address(owner).to_xdr_sc_address(), name)
        return self._instantiate(contract, xdr.ContractExecutable(kind, external_ref=reference))

    def _instantiate(self, contract: str, executable: xdr.ContractExecutable) -> Entry:
        instance = xdr.SCContractInstance(executable, None)
        return self._store(contract, _INSTANCE, xdr.SCVal(xdr.SCValType.SCV_CONTRACT_INSTANCE, instance=instance))

    def _store(self, contract: str, key: xdr.SCVal, value: xdr.SCVal) -> Entry:
        kind, holder = xdr.LedgerEntryType.CONTRACT_DATA, Address(contract).to_xdr_sc_address()
        data = xdr.ContractDataEntry(xdr.ExtensionPoint(0), holder, key, _PERSISTENT, value)
        return self._put(_ledger_key(contract, key), xdr.LedgerEntryData(kind, contract_data=data))

    def _put(self, key: xdr.LedgerKey, data: xdr.LedgerEntryData) -> Entry:
        entry = self.entries[key.to_xdr_bytes()] = Entry(data.to_xdr_bytes(), self._ledger())
        return entry


def _ledger_key(contract: str, key: xdr.SCVal) -> xdr.LedgerKey:
    data = xdr.LedgerKeyContractData(Address(contract).to_xdr_sc_address(), key, _PERSISTENT)
    return xdr.LedgerKey(xdr.LedgerEntryType.CONTRACT_DATA, contract_data=data)


def _hash_of(wasm: bytes) -> xdr.Hash:
    return xdr.Hash(sha256(wasm).digest())
