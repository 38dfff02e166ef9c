"""What the chain holds now, read with `getLedgerEntries`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct, field

from ledgerfold.indexer.stellar.rpc import Rpc, RpcError
from ledgerfold.indexer.stellar.values import to_python

if TYPE_CHECKING:
    from stellar_sdk.xdr import SCVal

MAX_KEYS = 200  # in one call


class Entry(NamedTuple):
    """What a node said of one key. Keys of different calls may have been read at different ledgers."""

    read_at: int
    xdr: str | None = None  # a `LedgerEntryData` in base64; None if there is no such entry
    modified_at: int | None = None
    archived: bool = False

    def value(self) -> Any:
        """That of a contract's entry, as `to_python` gives it. None if there is no such entry."""
        from stellar_sdk.xdr import LedgerEntryData

        if self.xdr is None:
            return None
        try:
            if stored := LedgerEntryData.from_xdr(self.xdr).contract_data:
                return to_python(stored.val.to_xdr_bytes())
        except (ValueError, EOFError) as error:
            raise RpcError("getLedgerEntries gave an entry that is not XDR") from error
        raise RpcError("getLedgerEntries gave an entry that is not a contract's data")


class _Found(Struct):
    key: str
    xdr: str
    modified_at: int = field(name="lastModifiedLedgerSeq")
    live_until: int | None = field(name="liveUntilLedgerSeq", default=None)


class _Result(Struct, rename="camel"):
    latest_ledger: int
    entries: list[_Found] | None = None


def storage_key(contract: str, key: "SCVal") -> str:
    """The `LedgerKey` of a contract's persistent entry, in base64."""
    from stellar_sdk import Address, xdr

    data = xdr.LedgerKeyContractData(Address(contract).to_xdr_sc_address(), key, xdr.ContractDataDurability.PERSISTENT)
    return xdr.LedgerKey(xdr.LedgerEntryType.CONTRACT_DATA, contract_data=data).to_xdr()


def instance_key(contract: str) -> str:
    from stellar_sdk import xdr

    return storage_key(contract, xdr.SCVal(xdr.SCValType.SCV_LEDGER_KEY_CONTRACT_INSTANCE))


async def read_entries(rpc: Rpc, keys: Iterable[str]) -> dict[str, Entry]:
    """An answer for each `LedgerKey`, however many there are."""
    distinct = list(dict.fromkeys(keys))
    entries: dict[str, Entry] = {}
    for start in range(0, len(distinct), MAX_KEYS):
        batch = distinct[start : start + MAX_KEYS]
        result = rpc.parse(await rpc.call("getLedgerEntries", keys=batch), _Result)
        ledger = result.latest_ledger
        # A reply leaves out the keys that have no entry, so its order says nothing.
        found = {
            each.key: Entry(
                ledger, each.xdr, each.modified_at, each.live_until is not None and each.live_until < ledger
            )
            for each in result.entries or []
        }
        entries |= {key: found.get(key, Entry(ledger)) for key in batch}
    return entries
