"""The `dao` projection: the OurDAO lending contract, in all four of its generations.

The generations are g1 to g4. Builds between them exist, so each event is read by its own shape.
Each module of a subject adds its handlers when it is imported.
"""

from ledgerfold.readmodel.dao import governance, loans, members, proposals, unknown, yields  # noqa: F401
from ledgerfold.readmodel.dao.model import projection as dao

__all__ = ["dao"]
