"""What is kept about a token."""

from datetime import datetime
from typing import Literal, TypeAlias

from ledgerfold.readmodel import Address, Number, Row, table

MovementKind: TypeAlias = Literal["transfer", "mint", "burn", "clawback", "fee", "refund"]


@table("movements", key="id", indexes=["sender", "recipient"])
class Movement(Row):
    id: str  # the event's
    kind: MovementKind
    sender: Address | None
    recipient: Address | None
    amount: int
    ledger: Number
    closed_at: datetime
    tx_hash: str
    muxed_id: str | None = None
    muxed_id_type: Literal["id", "text", "hash"] | None = None


@table("accounts", key="address")
class Account(Row):
    """Flows within the ledgers covered. `net` equals a balance only if they reach back to the token's birth."""

    address: Address
    received: int = 0
    sent: int = 0
    net: int = 0


@table("approvals", key=("owner", "spender"), indexes=["spender"])
class Approval(Row):
    """The last one given. Spending it emits no event of its own, so this is not what is left."""

    owner: Address
    spender: Address
    amount: int
    live_until_ledger: Number
    ledger: Number


@table("authorizations", key="address")
class Authorization(Row):
    address: Address
    authorized: bool
    ledger: Number


@table("admin_changes", key="id")
class AdminChange(Row):
    id: str
    admin: Address
    new_admin: Address
    ledger: Number
