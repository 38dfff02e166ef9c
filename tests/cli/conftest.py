import pytest

from ledgerfold.indexer.simulator import TokenHistory
from tests.processes import Commands


@pytest.fixture
def history():
    return TokenHistory(transfers=300, accounts=10, per_ledger=30)


@pytest.fixture
def chain(history):
    return history.chain()


@pytest.fixture
def ledgerfold(database_url, node):
    """Commands on an empty database and a simulated chain."""
    with Commands(DATABASE_URL=database_url, SOROBAN_RPC_URL=node.url, POLL_INTERVAL_MS=20) as commands:
        yield commands


@pytest.fixture
def unconfigured():
    """Commands with no database named, and an RPC that refuses connections."""
    with Commands() as commands:
        yield commands
