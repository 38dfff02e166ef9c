"""A model of the OurDAO contract, and seeded histories made with it.

It shares no code with the `dao` projection, so that it stays an independent check on it. The calls are functions in
`membership`, `proposals`, `lending` and `administration`. Each raises `Refused`, or changes storage and emits events.
"""

from ledgerfold.indexer.simulator.dao.activity import EVERYTHING, DaoActivity
from ledgerfold.indexer.simulator.dao.contract import Contract, Refused
from ledgerfold.indexer.simulator.dao.history import DaoHistory
from ledgerfold.indexer.simulator.dao.storage import Policy

__all__ = ["EVERYTHING", "Contract", "DaoActivity", "DaoHistory", "Policy", "Refused"]
