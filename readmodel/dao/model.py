"""The projection itself, and what handlers of every subject do with its tables."""

from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from ledgerfold.readmodel import Event, FailedCheck, Projection, Rows, Tables, check
from ledgerfold.readmodel.dao import tables
from ledgerfold.readmodel.dao.tables import ONLY, Channel, Curve, RepaymentField, Subject, Tone

Numbered = TypeVar("Numbered", bound=tables.Proposal | tables.Loan)

_LONGEST_IN_A_ROW = 480  # characters of a timeline, which is 15 ids


class Settings(Struct, frozen=True):
    """For what an operator knows about a deployment that its events do not show."""

    stake_curve: Curve | None = None
    repayment_field: RepaymentField | None = None
    max_loan_duration: Annotated[int, Meta(ge=0, le=2**32)] | None = None  # seconds; gives due times before g4


projection = Projection("dao", version=1, settings=Settings, rebuilds=True)


class Dao(Tables[Settings]):
    states: Rows[tables.State]
    lead_ins: Rows[tables.LeadIn]
    members: Rows[tables.Member]
    names: Rows[tables.Name]
    delegated_weights: Rows[tables.DelegatedWeight]
    yield_pools: Rows[tables.YieldPool]
    yield_snapshots: Rows[tables.YieldSnapshot]
    loan_proposals: Rows[tables.LoanProposal]
    treasury_proposals: Rows[tables.TreasuryProposal]
    loans: Rows[tables.Loan]
    totals: Rows[tables.Totals]
    days: Rows[tables.DailyLoanStats]
    interest_distributions: Rows[tables.InterestDistribution]
    documents: Rows[tables.Document]
    notifications: Rows[tables.Notification]
    timeline_parts: Rows[tables.TimelinePart]
    admin_log: Rows[tables.AdminLogEntry]
    admins: Rows[tables.Admin]
    changes: Rows[tables.Change]
    undecodable: Rows[tables.UndecodableEvent]
    failed_checks: Rows[FailedCheck]

    @property
    def state(self) -> tables.State:
        return self.states[ONLY]

    @property
    def repayment_field(self) -> RepaymentField | None:
        return self.settings.repayment_field or self.state.repayment_field

    def check(self, event: Event, name: str, ours: object, published: object) -> bool:
        return check(self.failed_checks, event, name, ours, published)

    def issued_before(self, event: Event, rows: Rows[Numbered], number: int, next_id: int) -> Numbered | None:
        """The row that already has this id. No known contract issues one twice, so finding one fails a check."""
        earlier = rows.get(number) if number < next_id else None  # looking up a new id could cost a query
        if earlier:
            self.check(event, "new_id", next_id, number)
        return earlier

    def signal(self, event: Event, channel: Channel, proposal_id: int | None = None) -> None:
        at = event.origin
        self.changes.add(tables.Change(channel, at.symbol or "", at.ledger, at.id, proposal_id))

    def add_to_timeline(
        self, event: Event, subject: Subject, number: int, row: tables.Proposal | tables.Loan | None
    ) -> None:
        """The id goes in the subject's row, which the event changes anyway. Ids move out before they make it wide."""
        event_id = event.origin.id
        if row is None:
            self.timeline_parts.add(tables.TimelinePart(subject, number, event_id, f"{event_id} "))
            return
        row.timeline = f"{row.timeline}{event_id} "
        if len(row.timeline) > _LONGEST_IN_A_ROW:
            self.timeline_parts.add(tables.TimelinePart(subject, number, event_id, row.timeline))
            row.timeline = ""

    def notify(self, event: Event, address: str, tone: Tone, title: str, message: str) -> None:
        state, at = self.state, event.origin
        state.notifications += 1
        self.notifications.add(
            tables.Notification(
                state.notifications, address, tone, title, message, at.ledger, at.tx_hash, at.id, at.closed_at
            )
        )

    def lead_in(self, event: Event, number: int, asset: str | None = None) -> None:
        """Leaves word for the next event of the same call, which may arrive in another page."""
        self.lead_ins.add(tables.LeadIn(ONLY, event.origin.transaction, symbol_of(event), number, asset))

    def led_in_by(self, event: Event, symbol: str) -> tables.LeadIn | None:
        """The previous event of this transaction, if it had that symbol."""
        previous = self.lead_ins.get(ONLY)
        del self.lead_ins[ONLY]
        same_call = previous and (previous.transaction, previous.symbol) == (event.origin.transaction, symbol)
        return previous if same_call else None


def symbol_of(event: Event) -> str:
    return event.origin.symbol or ""
