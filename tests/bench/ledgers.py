"""The ledger workload: real mainnet ledgers, as lake objects, read by Ledgerfold and by stellar-sdk on one core."""

import sys
import time
from itertools import cycle, islice
from statistics import mean, median

import zstandard
from stellar_sdk import StrKey

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.ledgers import read_batch, read_ledger
from tests.indexer.sdk_ledgers import REAL, decompress, real_ledgers, sdk_batch

RARE, WHOLE_NETWORK = 50, 5  # the least, as multiples of stellar-sdk's speed


def lake_object(ledger):
    return zstandard.compress(read_ledger(ledger).sequence.to_bytes(4) * 2 + (1).to_bytes(4) + ledger)


def rare_contract(ledgers):
    """One with events in the first ledger, which no other ledger mentions."""
    contracts = (event.contract for event in read_ledger(ledgers[0]).events)
    return next(each for each in contracts if not any(StrKey.decode_contract(each) in other for other in ledgers[1:]))


def measure(read, objects, contracts, runs):
    """For each object, the median of the CPU seconds that it takes with decompression, and what it holds."""
    seconds, results = [], []
    for frame in objects:
        samples = []
        for _ in range(runs):
            began = time.process_time()
            result = read(decompress(frame), contracts)
            samples.append(time.process_time() - began)
        seconds.append(median(samples))
        results.append(result)
    return seconds, results


def one_in_a_hundred(seconds):
    return (seconds[0] + sum(islice(cycle(seconds[1:]), 99))) / 100


def run(postgres, report, options):
    if not REAL.exists():
        print("The real ledgers are not beside the checkout, so reading them is not measured.", file=sys.stderr)
        return
    ledgers = real_ledgers()
    objects, rare = [lake_object(ledger) for ledger in ledgers], frozenset([rare_contract(ledgers)])
    for name, contracts, weigh, target in [
        ("whole network", None, mean, WHOLE_NETWORK),
        ("1 contract in 1% of them", rare, one_in_a_hundred, RARE),
        ("1,000 contracts in 1%", rare | {xdr.contract(number) for number in range(999)}, one_in_a_hundred, RARE),
    ]:
        ours, found = measure(read_batch, objects, contracts, options.runs)
        theirs, expected = measure(sdk_batch, objects, contracts, options.runs)
        assert found == expected, "the events are wrong"
        report.figure(
            f"Ledgers, {name}", f"{weigh(ours) * 1000:.1f} ms each, stellar-sdk {weigh(theirs) * 1000:.0f} ms"
        )
        report.ratio(f"Speed to stellar-sdk's, {name}", weigh(theirs) / weigh(ours), at_least=target)
