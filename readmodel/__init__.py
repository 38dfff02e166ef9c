"""Folding and reading. A projection is written with the names below and nothing else."""

from msgspec import Struct, field

from ledgerfold.readmodel.checks import FailedCheck, check
from ledgerfold.readmodel.children import Child, watch
from ledgerfold.readmodel.declarations import (
    I32,
    I64,
    I128,
    I256,
    U32,
    U64,
    U128,
    U256,
    Address,
    Duration,
    Json,
    Number,
    Pairs,
    Timepoint,
    Topic,
)
from ledgerfold.readmodel.events import Data, Event, event
from ledgerfold.readmodel.nested import as_json
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.routes import Reader
from ledgerfold.readmodel.rows import Rows, Tables
from ledgerfold.readmodel.tables import Row, table

__all__ = [
    "I32",
    "I64",
    "I128",
    "I256",
    "U32",
    "U64",
    "U128",
    "U256",
    "Address",
    "Child",
    "Data",
    "Duration",
    "Event",
    "FailedCheck",
    "Json",
    "Number",
    "Pairs",
    "Projection", "Reader",
    "Row",
    "Rows",
    "Struct",
    "Tables",
    "Timepoint",
    "Topic",
    "as_json",
    "check",
    "event",
    "field",
    "table",
    "watch",
]  # fmt: skip
