"""Which contracts to poll together."""

from collections.abc import Callable

from ledgerfold.indexer.coverage import ALL, Coverage
from ledgerfold.indexer.stellar.pager import MAX_CONTRACTS
from ledgerfold.indexer.stellar.position import ledger_of

_NEAR = 10  # ledgers that a contract may be fetched again for, to share a request with one that is behind it


def plan_streams(coverage: Coverage, is_ours: Callable[[str], bool] = bool) -> list[list[str]]:
    """Contracts share a stream when their cursors are close, so one that starts late holds no other up."""
    polled = {contract: watch for contract, watch in coverage.watches.items() if watch.polled and is_ours(contract)}
    ledgers = {each: ledger_of(span.through) if (span := coverage.of(each)) else -2 * _NEAR for each in polled}
    streams: list[list[str]] = []
    if everything := polled.pop(ALL, None):
        polled = {contract: watch for contract, watch in polled.items() if not _rides_on_all(coverage, contract)}
    for contract in sorted(polled, key=lambda each: (bool(polled[each].gap), ledgers[each])):
        last = streams[-1] if streams else []
        if (
            0 < len(last) < MAX_CONTRACTS
            and bool(polled[last[0]].gap) == bool(polled[contract].gap)
            and ledgers[contract] - ledgers[last[0]] <= _NEAR
        ):
            last.append(contract)
        else:
            streams.append([contract])
    return [*streams, [ALL]] if everything else streams


def _rides_on_all(coverage: Coverage, contract: str) -> bool:
    """The scan of the whole network serves a contract too, unless that one is behind it or far ahead of it."""
    own, shared = coverage.of(contract), coverage.of(ALL)
    if own is None or shared is None:
        return own is None
    return shared.through <= own.through and own.last_ledger - shared.last_ledger <= _NEAR
