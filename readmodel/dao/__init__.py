"""The `dao` projection: the OurDAO lending contract, in all four of its generations.

The generations are g1 to g4. Builds between them exist, so each event is read by its own shape.
Each module of a subject adds its handlers when it is imported.
"""

from ledgerfold.readmodel.dao import (  # noqa: F401
    cancellations,
    documents,
    governance,
    loans,
    members,
    proposals,
    repayments,
    unknown,
    votes,
    yields,
)
from ledgerfold.readmodel.dao.model import projection as dao

__all__ = ["dao"]
