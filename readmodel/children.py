"""Factories: a contract that an event announces is a row, and its events fold into the same deployment."""

from ledgerfold.indexer.stellar.addresses import is_contract
from ledgerfold.readmodel.rows import Rows
from ledgerfold.readmodel.tables import Row, table


@table("children", key="address")
class Child(Row):
    """Its `first_event` announced it."""

    __permanent__ = True  # or what is folded would depend on when the worker last started

    address: str

    def __post_init__(self) -> None:
        if not (isinstance(self.address, str) and is_contract(self.address)):
            raise ValueError(f"only a contract can be watched, and {self.address!r} is no contract id")


def watch(children: Rows[Child], address: str) -> None:
    """Folds this contract's events too, from the start of the current event's ledger. A second call changes nothing."""
    if address not in children:
        children.add(Child(address))
