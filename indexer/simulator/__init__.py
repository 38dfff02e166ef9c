"""A Stellar RPC server on loopback, for tests, benchmarks and the demo.

It shares no code with the RPC client or the value reader, so that it stays an independent check on both.
It loads stellar-sdk, which is slow: a command should import it only when it is needed.
"""

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.activity import TokenActivity
from ledgerfold.indexer.simulator.chain import MAINNET, TESTNET, Chain
from ledgerfold.indexer.simulator.faults import Fault
from ledgerfold.indexer.simulator.history import TokenHistory
from ledgerfold.indexer.simulator.lake import write_lake
from ledgerfold.indexer.simulator.ledger import Stage
from ledgerfold.indexer.simulator.metadata import close_meta
from ledgerfold.indexer.simulator.node import Node
from ledgerfold.indexer.simulator.process import SimulatorProcess
from ledgerfold.indexer.simulator.server import Request, Simulator
from ledgerfold.indexer.simulator.state import ContractError

__all__ = [
    "MAINNET",
    "TESTNET",
    "Chain",
    "ContractError",
    "Fault",
    "Node",
    "Request",
    "Simulator",
    "SimulatorProcess",
    "Stage",
    "TokenActivity",
    "TokenHistory",
    "close_meta",
    "write_lake",
    "xdr",
]
