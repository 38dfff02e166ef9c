import pytest
from structlog.testing import capture_logs

from ledgerfold.indexer import continuity, poller
from ledgerfold.indexer.simulator import Simulator


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(poller, "_REPLAN_EVERY", 0.03)
    monkeypatch.setattr(continuity, "_WHEN_IN_DOUBT", 0)


@pytest.fixture
def node(chain):
    with Simulator(chain, metadata_bytes=0, retry_after="0.01") as node:
        yield node


@pytest.fixture
def logs():
    with capture_logs() as logs:
        yield logs
