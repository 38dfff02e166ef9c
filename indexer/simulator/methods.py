"""The methods that describe the network and its ledgers."""

from typing import Any

import msgspec

from ledgerfold.indexer.simulator.faults import unhealthy
from ledgerfold.indexer.simulator.get_events import Pagination, Unsigned
from ledgerfold.indexer.simulator.metadata import close_meta
from ledgerfold.indexer.simulator.node import View
from ledgerfold.indexer.simulator.protocol import INVALID_PARAMS, INVALID_REQUEST, RpcError, parse

MAX_HEALTHY_LATENCY = 30
DEFAULT_LEDGERS = 50
MAX_LEDGERS = 200


def get_health(view: View, params: Any) -> dict[str, object]:
    headers = view.chain.headers
    latency = headers.close_time(view.chain.latest) - headers.close_time(view.latest)
    if view.node.stalled_at and latency > MAX_HEALTHY_LATENCY:
        raise unhealthy(latency)
    return {
        "status": "healthy",
        "latestLedger": view.latest,
        "oldestLedger": view.oldest,
        "ledgerRetentionWindow": view.retention,
        **(view.close_times(str) if view.settings.version >= 27.1 else {}),
    }


def get_network(view: View, params: Any) -> dict[str, object]:
    return {"passphrase": view.chain.passphrase, "protocolVersion": view.chain.protocol}


def get_latest_ledger(view: View, params: Any) -> dict[str, object]:
    headers, ledger = view.chain.headers, view.latest
    result = {"id": headers.hash(ledger).hex(), "protocolVersion": view.chain.protocol, "sequence": ledger}
    if view.settings.version < 25:
        return result
    return result | {
        "closeTime": str(headers.close_time(ledger)),
        "headerXdr": headers.header(ledger),
        "metadataXdr": _metadata(view, ledger),
    }


class _LedgersRequest(msgspec.Struct, rename="camel"):
    start_ledger: Unsigned = 0
    pagination: Pagination = Pagination()


def get_ledgers(view: View, params: Any) -> dict[str, object]:
    request = parse(params, _LedgersRequest)
    start, cursor = request.start_ledger, request.pagination.cursor
    served = range(view.chain.first_ledger if view.node.archive else view.oldest, view.latest + 1)
    bounds = (
        f"must be between the oldest ledger: {served.start} and the latest ledger: {view.latest} for this rpc instance"
    )
    if cursor and start:
        raise RpcError(INVALID_REQUEST, f"startLedger ({start}) and cursor ({cursor}) cannot both be set")
    if not cursor and start not in served:
        raise RpcError(INVALID_REQUEST, f"start ledger ({start}) {bounds}")
    if request.pagination.limit > MAX_LEDGERS:
        raise RpcError(INVALID_REQUEST, f"limit must not exceed {MAX_LEDGERS}")
    if cursor:
        try:
            start = int(cursor) + 1
        except ValueError as error:
            raise RpcError(INVALID_PARAMS, f"cursor ('{cursor}') is not a ledger number") from error
        if start not in served:
            raise RpcError(INVALID_PARAMS, f"cursor ('{cursor}') {bounds}")
    ledgers = range(start, served.stop)[: request.pagination.limit or DEFAULT_LEDGERS]
    return {
        "ledgers": [_ledger(view, ledger) for ledger in ledgers],
        "latestLedger": view.latest,
        "oldestLedger": view.oldest,
        **view.close_times(int),
        "cursor": str(ledgers[-1]),
    }


def _ledger(view: View, ledger: int) -> dict[str, object]:
    headers = view.chain.headers
    return {
        "hash": headers.hash(ledger).hex(),
        "sequence": ledger,
        "ledgerCloseTime": str(headers.close_time(ledger)),
        "headerXdr": headers.history_entry(ledger),
        "metadataXdr": close_meta(view.chain, ledger) if view.node.archive else _metadata(view, ledger),
    }


def _metadata(view: View, ledger: int) -> bytes:
    """A valid `LedgerCloseMeta` v0 with no transactions, as heavy as a real one.

    The weight is its list of consensus records. An empty record is 16 zero bytes.
    """
    entry = view.chain.headers.history_entry(ledger)
    previous_hash = entry[36:68]
    records = view.settings.metadata_bytes // 16
    return bytes(4) + entry + previous_hash + bytes(12) + records.to_bytes(4) + bytes(16 * records)
