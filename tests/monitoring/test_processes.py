"""Counters, with real workers and API copies, against the simulator's own counts."""

import signal

import pytest

from ledgerfold.indexer.simulator import Fault
from tests.api.serving import transfer
from tests.monitoring.scraping import scrape
from tests.processes import free_port, until


class Copies:
    """Two API copies, whose counters must never fall."""

    def __init__(self, ledgerfold):
        self.ports, self._last = [free_port(), free_port()], {}
        for port in self.ports:
            ledgerfold.start("api", PORT=port)
        until(lambda: all(scrape(port).total("database_up") for port in self.ports))

    def __call__(self):
        self.ports.reverse()
        now = scrape(self.ports[0])
        assert {key: count for key, count in self._last.items() if now.counts.get(key, 0) < count} == {}
        self._last = now.counts
        return now


@pytest.mark.parametrize("archive", [True, False])
def test_every_copy_counts_each_call_and_event_once(ledgerfold, history, chain, node, archive):
    ledgerfold.variables |= {"EXTERNAL_SOURCE_ARCHIVE_ENABLED": archive, "POLL_MAX_BACKOFF_MS": 20}
    ledgerfold.variables |= {"EVENTS_PAGE_LIMIT": 100}
    for fault in (Fault.RATE_LIMIT, Fault.RATE_LIMIT, Fault.CRASH, Fault.HTML, Fault.CUT):
        node.fail(fault)
    workers = [ledgerfold.start("worker", "--watch", "all=token") for _ in range(2)]
    metrics = Copies(ledgerfold)
    until(lambda: metrics().total("folded_ledger") == chain.latest)
    first, second = sorted(workers, key=lambda each: not each.logged("append"))
    assert first.stop() == 0
    transfer(chain)
    chain.close()
    until(lambda: metrics().total("folded_ledger") == chain.latest)
    assert second.stop() == 0

    found, events = metrics(), history.transfers + 1
    assert metrics().counts == found.counts
    assert (found.total("events_appended_total"), found.total("events_folded_total")) == (events, events)
    for method, received in node.calls.items():
        ended, begun = (found.total(name, method=method) for name in ("rpc_duration_seconds_count", "rpc_calls_total"))
        assert ended <= received <= begun <= ended + len(workers)  # a stop may cut a call short
    outcomes = {"rate_limit": 2, "refused": 1, "garbled": 1, "transport": 1}
    assert {each: found.total("rpc_failures_total", outcome=each) for each in outcomes} == outcomes


def test_a_kill_a_rebuild_and_a_recovery_double_nothing(ledgerfold, history, chain):
    ledgerfold.variables |= {"REORG_POLICY": "recover"}
    worker, metrics = ledgerfold.start("worker", "--watch", "all=token"), Copies(ledgerfold)
    until(lambda: metrics().total("folded_ledger") == chain.latest)
    worker.stop(signal.SIGKILL)
    worker = ledgerfold.start("worker")
    before = metrics()
    assert ledgerfold.run("reindex").code == 0
    after = metrics()
    risen = [after.total(name, **labels) - before.total(name, **labels) for name, labels in COUNTS]
    assert risen == [0, 0, history.transfers]

    fork = chain.latest
    transfer(chain)
    chain.close()
    until(lambda: metrics().total("folded_ledger") == chain.latest)
    chain.fork(after=fork)
    chain.close(2)
    transfer(chain, amount=6)
    chain.close()
    worker.until(lambda: worker.logged("recovered") and metrics().total("folded_ledger") == chain.latest)
    assert metrics().total("events_appended_total") == history.transfers + 2


COUNTS = [
    ("events_appended_total", {}),
    ("events_folded_total", {"build": "live"}),
    ("events_folded_total", {"build": "filling"}),
]
