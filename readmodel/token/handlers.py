"""How each token event changes the tables."""

from ledgerfold.readmodel import Event, Projection, Rows
from ledgerfold.readmodel.token.events import (
    AdminClawback,
    AdminMint,
    AdminSetAuthorized,
    Approve,
    Burn,
    Clawback,
    Fee,
    Mint,
    SetAdmin,
    SetAuthorized,
    Transfer,
)
from ledgerfold.readmodel.token.tables import Account, AdminChange, Approval, Authorization, Movement, MovementKind

token = Projection("token", version=1, rebuilds=True)


@token.on
def transferred(event: Transfer, accounts: Rows[Account], movements: Rows[Movement]) -> None:
    movement = _movement(event, "transfer", event.sender, event.recipient, event.amount, event.to_muxed_id)
    _settle(movements.add(movement), accounts)


@token.on
def minted(event: Mint | AdminMint, accounts: Rows[Account], movements: Rows[Movement]) -> None:
    _settle(movements.add(_movement(event, "mint", None, event.recipient, event.amount, event.to_muxed_id)), accounts)


@token.on
def burned(event: Burn, accounts: Rows[Account], movements: Rows[Movement]) -> None:
    _settle(movements.add(_movement(event, "burn", event.holder, None, event.amount)), accounts)


@token.on
def clawed_back(event: Clawback | AdminClawback, accounts: Rows[Account], movements: Rows[Movement]) -> None:
    _settle(movements.add(_movement(event, "clawback", event.holder, None, event.amount)), accounts)


@token.on
def charged(event: Fee, accounts: Rows[Account], movements: Rows[Movement]) -> None:
    if not event.origin.is_network_fee:
        return  # a contract's own notice: what it takes, it moves with a transfer
    if event.amount < 0:
        _settle(movements.add(_movement(event, "refund", None, event.payer, -event.amount)), accounts)
    else:
        _settle(movements.add(_movement(event, "fee", event.payer, None, event.amount)), accounts)


@token.on
def approved(event: Approve, approvals: Rows[Approval]) -> None:
    approvals.add(Approval(event.owner, event.spender, event.amount, event.live_until_ledger, event.origin.ledger))


@token.on
def authorized(event: SetAuthorized | AdminSetAuthorized, authorizations: Rows[Authorization]) -> None:
    authorizations.add(Authorization(event.holder, event.authorize, event.origin.ledger))


@token.on
def admin_changed(event: SetAdmin, changes: Rows[AdminChange]) -> None:
    changes.add(AdminChange(event.origin.id, event.admin, event.new_admin, event.origin.ledger))


def _movement(
    event: Event,
    kind: MovementKind,
    sender: str | None,
    recipient: str | None,
    amount: int,
    muxed_id: int | str | bytes | None = None,
) -> Movement:
    origin = event.origin
    movement = Movement(origin.id, kind, sender, recipient, amount, origin.ledger, origin.closed_at, origin.tx_hash)
    match muxed_id:
        case None:
            pass
        case int():
            movement.muxed_id, movement.muxed_id_type = str(muxed_id), "id"
        case str():
            movement.muxed_id, movement.muxed_id_type = muxed_id, "text"
        case bytes():
            movement.muxed_id, movement.muxed_id_type = muxed_id.hex(), "hash"
    return movement


def _settle(movement: Movement, accounts: Rows[Account]) -> None:
    if movement.sender:
        sender = accounts[movement.sender]
        sender.sent += movement.amount
        sender.net -= movement.amount
    if movement.recipient:
        recipient = accounts[movement.recipient]
        recipient.received += movement.amount
        recipient.net += movement.amount
