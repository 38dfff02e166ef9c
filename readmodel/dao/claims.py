"""What the rows say that each entry of the contract's storage holds."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ledgerfold.readmodel.dao import tables
from ledgerfold.readmodel.tables import Row

R = TypeVar("R", bound=Row)

StorageKey: TypeAlias = tuple[str | int, ...]  # a name and its arguments, which are addresses and u32s
Instance: TypeAlias = dict[StorageKey, Any]
INSTANCE: StorageKey = ()
EXISTS = "exists"  # in place of a column

_G1_POLICY_FIELDS = 7


class Folded(dict[type[Row], dict[Any, Any]]):
    """Some rows of one deployment at one instant, by type and key."""

    def row(self, row_type: type[R], key: object) -> R | None:
        return self[row_type].get(key)

    @property
    def state(self) -> tables.State:
        return self.row(tables.State, tables.ONLY) or tables.State(tables.ONLY)

    @property
    def pools(self) -> dict[str, tables.YieldPool]:
        return {pool.asset: pool for pool in self[tables.YieldPool].values()}


class Value(NamedTuple):
    row_type: type[Row]
    key: object
    column: str
    ours: object
    stored: object
    exact: bool = True  # if not, the row itself says that the events have left this open


class Claim(NamedTuple):
    key: StorageKey
    compare: Callable[[Folded, Any], Iterator[Value]]  # with the stored value, which is None if there is no entry
    removable: bool = False  # so that its absence now says nothing of an earlier ledger


def storage_of(instance: Any) -> Instance:
    """Its keys are vecs, so `to_python` gives pairs."""
    return {tuple(key): value for key, value in instance["storage"] or []}


def about_dao(instance: Instance) -> Iterator[Claim]:
    yield Claim(INSTANCE, _instance)
    for key in _accumulators(instance):
        yield Claim(("YieldRemainder", *key), partial(_carry, key), removable=True)


def about_member(instance: Instance, address: str) -> Iterator[Claim]:
    yield Claim(("Member", address), partial(_member, address))
    yield Claim(("Stake", address), partial(_of_member, address, "stake", 0), removable=True)
    yield Claim(("NameOf", address), partial(_name, address), removable=True)
    yield Claim(("Delegation", address), partial(_of_member, address, "delegate", None), removable=True)
    if _is_g1(instance):
        yield Claim(("PendingYield", address), partial(_pending_yield, address), removable=True)
    for key in _accumulators(instance):
        yield Claim(("MemberYieldSnapshot", address, *key), partial(_snapshot, address, key), removable=True)


def about_number(instance: Instance, number: int) -> Iterator[Claim]:
    """Proposals of both kinds and loans all count from 0. One that does not exist must have no row."""
    yield Claim(("LoanProposal", number), partial(_loan_proposal, number))
    yield Claim(("LoanAsset", number), partial(_asset, tables.LoanProposal, number))
    yield Claim(("Loan", number), partial(_loan, number))
    yield Claim(("TreasuryProposal", number), partial(_treasury_proposal, number))
    yield Claim(("TreasuryAsset", number), partial(_asset, tables.TreasuryProposal, number))


def _is_g1(instance: Instance) -> bool:
    return len(instance.get(("Policy",), ())) == _G1_POLICY_FIELDS


def _accumulators(instance: Instance) -> dict[StorageKey, int]:
    """By what follows the name in the keys of yield: an asset in g4, and nothing before."""
    return {key[1:]: value for key, value in instance.items() if key[0] == "YieldAccumulator"}


def _asset_in(key: StorageKey, rows: Folded) -> str:
    return str(key[0]) if key else rows.state.base_token


def _columns(row: Row, key: object, *, exact: bool = True, **stored: object) -> Iterator[Value]:
    return (Value(type(row), key, name, getattr(row, name), value, exact) for name, value in stored.items())


def _existence(row_type: type[Row], key: object, row: Row | None, stored: object) -> Value:
    return Value(row_type, key, EXISTS, row is not None, stored is not None)


def _status(variant: list[str]) -> str:
    return re.sub("(?<=.)(?=[A-Z])", "_", variant[0]).lower()


def _instance(rows: Folded, stored: Any) -> Iterator[Value]:
    instance = storage_of(stored)
    yield from _columns(
        rows.state,
        tables.ONLY,
        base_token=instance.get(("Token",)),
        total_members=instance.get(("TotalMembers",), 0),
        active_members=instance.get(("ActiveMembers",), 0),
        total_staked=instance.get(("TotalStaked",), 0),
        loan_proposals=instance.get(("NextProposalId",), 0),
        treasury_proposals=instance.get(("NextTreasuryId",), 0),
    )
    admins = instance.get(("Admins",), [])
    for address in sorted({*admins, *rows[tables.Admin]}):
        yield Value(tables.Admin, address, EXISTS, address in rows[tables.Admin], address in admins)
    if not _is_g1(instance):
        earned = {_asset_in(key, rows): value for key, value in _accumulators(instance).items()}
        for asset in sorted({*earned, *rows.pools}):
            pool = _pool(rows, asset)
            yield from _columns(pool, pool.number, per_member=earned.get(asset, 0))


def _pool(rows: Folded, asset: str) -> tables.YieldPool:
    return rows.pools.get(asset) or tables.YieldPool(len(rows.pools), asset)


def _carry(key: StorageKey, rows: Folded, stored: int | None) -> Iterator[Value]:
    pool = _pool(rows, _asset_in(key, rows))
    return _columns(pool, pool.number, carry=stored or 0)


def _member(address: str, rows: Folded, stored: Any) -> Iterator[Value]:
    member = rows.row(tables.Member, address)
    yield _existence(tables.Member, address, member, stored)
    if member and stored:
        yield from _columns(
            member,
            address,
            exited=stored["status"] != ["ActiveMember"],
            contribution=stored["contribution"],
            has_active_loan=stored["has_active_loan"],
        )


def _of_member(address: str, column: str, absent: object, rows: Folded, stored: object) -> Iterator[Value]:
    if member := rows.row(tables.Member, address):
        yield Value(tables.Member, address, column, getattr(member, column), absent if stored is None else stored)


def _name(address: str, rows: Folded, stored: str | None) -> Iterator[Value]:
    named = rows.row(tables.Name, address)
    yield _existence(tables.Name, address, named, stored)
    if named:
        yield from _columns(named, address, name=stored)
    yield from _of_member(address, "name", None, rows, stored)


def _active_snapshot(rows: Folded, address: str, asset: str) -> tables.YieldSnapshot | None:
    """One who has left has no yield, whatever either side still keeps."""
    member = rows.row(tables.Member, address)
    if not member or member.exited:
        return None
    return rows.row(tables.YieldSnapshot, (address, asset)) or tables.YieldSnapshot(address, asset, 0)


def _snapshot(address: str, key: StorageKey, rows: Folded, stored: int | None) -> Iterator[Value]:
    if snapshot := _active_snapshot(rows, address, _asset_in(key, rows)):
        yield from _columns(snapshot, (address, snapshot.asset), per_member=stored or 0)


def _pending_yield(address: str, rows: Folded, stored: int | None) -> Iterator[Value]:
    if snapshot := _active_snapshot(rows, address, rows.state.base_token):
        pending = _pool(rows, snapshot.asset).per_member - snapshot.per_member
        yield Value(tables.Member, address, "the pending yield", pending, stored or 0)


def _proposal(proposal: tables.Proposal, stored: Any) -> Iterator[Value]:
    number = proposal.id
    yield from _columns(proposal, number, exact=not proposal.maybe_cancelled, status=_status(stored["status"]))
    yield from _columns(
        proposal, number, amount=stored["amount"], votes_for=stored["for_votes"], votes_against=stored["against_votes"]
    )


def _loan_proposal(number: int, rows: Folded, stored: Any) -> Iterator[Value]:
    proposal = rows.row(tables.LoanProposal, number)
    yield _existence(tables.LoanProposal, number, proposal, stored)
    if proposal and stored:
        yield from _proposal(proposal, stored)
        yield from _columns(proposal, number, borrower=stored["borrower"], total_repayment=stored["total_repayment"])
        if "votes_cast" in stored:
            yield from _columns(proposal, number, voter_count=stored["votes_cast"])


def _treasury_proposal(number: int, rows: Folded, stored: Any) -> Iterator[Value]:
    """Its `votes_cast` is passed over, because some builds raise that by 2 for each vote."""
    proposal = rows.row(tables.TreasuryProposal, number)
    yield _existence(tables.TreasuryProposal, number, proposal, stored)
    if proposal and stored:
        yield from _proposal(proposal, stored)
        yield from _columns(proposal, number, destination=stored["destination"], private=stored["private"])


def _asset(row_type: type[tables.Proposal], number: int, rows: Folded, stored: str | None) -> Iterator[Value]:
    if proposal := rows.row(row_type, number):
        yield from _columns(proposal, number, asset=stored or rows.state.base_token)


def _loan(number: int, rows: Folded, stored: Any) -> Iterator[Value]:
    loan = rows.row(tables.Loan, number)
    yield _existence(tables.Loan, number, loan, stored)
    if not (loan and stored):
        return
    total, principal = stored["total_repayment"], stored["principal"]
    yield from _columns(loan, number, borrower=stored["borrower"], status=_status(stored["status"]))
    yield from _columns(loan, number, exact=loan.total_is != "inexact", amount=principal - loan.late_penalty)
    yield from _columns(loan, number, exact=loan.total_is == "exact", total_repayment=total)
    yield from _columns(loan, number, exact=loan.total_is != "provisional", outstanding=total - stored["amount_repaid"])
    if loan.due_time:
        due = int(loan.due_time.timestamp())
        yield Value(tables.Loan, number, "due_time", due, stored["due_time"], exact=loan.due_time_published)
