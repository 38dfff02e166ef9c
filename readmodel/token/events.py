"""What a token emits (SEP-41, CAP-67).

An asset contract adds its asset as a last topic. Before protocol 23 it also put its admin first in
`mint`, `clawback` and `set_authorized`, and older tokens still do.
"""

from ledgerfold.readmodel import I128, U32, U64, Address, Data, Event, Topic, event

_BARE_OR_MAP = Data.SINGLE | Data.MAP


@event("transfer", data=_BARE_OR_MAP)
class Transfer(Event):
    sender: Topic[Address]
    recipient: Topic[Address]
    asset: Topic[str | None]
    amount: I128
    to_muxed_id: U64 | str | bytes | None = None


@event("mint", data=_BARE_OR_MAP)
class Mint(Event):
    recipient: Topic[Address]
    asset: Topic[str | None]
    amount: I128
    to_muxed_id: U64 | str | bytes | None = None


@event("mint", data=_BARE_OR_MAP)
class AdminMint(Event):
    admin: Topic[Address]
    recipient: Topic[Address]
    asset: Topic[str | None]
    amount: I128
    to_muxed_id: U64 | str | bytes | None = None


@event("burn", data=_BARE_OR_MAP)
class Burn(Event):
    holder: Topic[Address]
    asset: Topic[str | None]
    amount: I128


@event("clawback", data=_BARE_OR_MAP)
class Clawback(Event):
    holder: Topic[Address]
    asset: Topic[str | None]
    amount: I128


@event("clawback", data=_BARE_OR_MAP)
class AdminClawback(Event):
    admin: Topic[Address]
    holder: Topic[Address]
    asset: Topic[str | None]
    amount: I128


@event("fee", data=_BARE_OR_MAP)
class Fee(Event):
    payer: Topic[Address]
    amount: I128  # negative for a refund


@event("approve", data=Data.VEC | Data.MAP)
class Approve(Event):
    owner: Topic[Address]
    spender: Topic[Address]
    asset: Topic[str | None]
    amount: I128
    live_until_ledger: U32


@event("set_authorized", data=_BARE_OR_MAP)
class SetAuthorized(Event):
    holder: Topic[Address]
    asset: Topic[str | None]
    authorize: bool


@event("set_authorized", data=_BARE_OR_MAP)
class AdminSetAuthorized(Event):
    admin: Topic[Address]
    holder: Topic[Address]
    asset: Topic[str | None]
    authorize: bool


@event("set_admin", data=_BARE_OR_MAP)
class SetAdmin(Event):
    admin: Topic[Address]
    asset: Topic[str | None]
    new_admin: Address
