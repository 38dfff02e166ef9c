"""The plain way to read a ledger, with stellar-sdk, and the real ledgers to try it on."""

import base64
import gzip
import json
from collections import Counter
from datetime import UTC, datetime

import zstandard
from stellar_sdk import StrKey, xdr

from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.ledgers import Ledger
from tests.indexing import SHARED

REAL = SHARED / "data/chain/ledgers"
SUCCESSES = (xdr.TransactionResultCode.txSUCCESS, xdr.TransactionResultCode.txFEE_BUMP_INNER_SUCCESS)


def real_ledgers():
    packed = [gzip.decompress(path.read_bytes()) for path in sorted(REAL.glob("*.xdr.gz"))]
    items = [json.loads(path.read_bytes()) for path in sorted(REAL.glob("xdr_lcm-*.json"))]
    return packed + [base64.b64decode(item["metadataXdr"]) for item in items]


def decompress(frame):
    return zstandard.ZstdDecompressor().decompressobj().decompress(frame)


def sdk_batch(data, contracts=None):
    return [sdk_ledger(meta, contracts) for meta in xdr.LedgerCloseMetaBatch.from_xdr_bytes(data).ledger_close_metas]


def sdk_ledger(meta, contracts=None):
    body = meta.v0 or meta.v1 or meta.v2
    header = body.ledger_header.header
    sequence = header.ledger_seq.uint32
    closed_at = datetime.fromtimestamp(header.scp_value.close_time.time_point.uint64, UTC)
    events, counts = [], Counter()
    for number, transaction in enumerate(body.tx_processing, 1):
        for place, event in _placed(number, transaction.tx_apply_processing):
            contract = StrKey.encode_contract(event.contract_id.to_xdr_bytes()) if event.contract_id else ""
            if event.type != xdr.ContractEventType.DIAGNOSTIC and (contracts is None or contract in contracts):
                found = RawEvent(
                    id=f"{sequence << 32 | place[0] << 12 | place[1]:019}-{counts[place]:010}",
                    ledger=sequence,
                    closed_at=closed_at,
                    tx_hash=transaction.result.transaction_hash.hash.hex(),
                    value=event.body.v0.data.to_xdr_bytes(),
                    topics=tuple(topic.to_xdr_bytes() for topic in event.body.v0.topics),
                    contract=contract,
                    type=event.type.name.lower(),
                    successful=transaction.result.result.result.code in SUCCESSES,
                )
                events.append(found)
            counts[place] += 1
    hashes = body.ledger_header.hash.hash.hex(), header.previous_ledger_hash.hash.hex()
    return Ledger(sequence, *hashes, closed_at, header.ledger_version.uint32, sorted(events, key=lambda each: each.id))


def _placed(number, meta):
    if meta.v3 and meta.v3.soroban_meta:
        yield from (((number, 0), event) for event in meta.v3.soroban_meta.events)
    if meta.v4:
        for index, operation in enumerate(meta.v4.operations):
            yield from (((number, index), event) for event in operation.events)
        for each in meta.v4.events:
            yield [(0, 0), (number, 4095), (1048575, 0)][each.stage], each.event
