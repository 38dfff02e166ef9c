"""Documents attached to proposals. Their hashes are not published."""

from ledgerfold.readmodel.dao import events
from ledgerfold.readmodel.dao.model import Dao, projection
from ledgerfold.readmodel.dao.tables import Document


@projection.on
def document_attached(event: events.DocumentAttached, dao: Dao) -> None:
    if event.kind not in (["Loan"], ["Treasury"]):
        raise ValueError(f"{event.kind} is no kind of proposal")
    state, at = dao.state, event.origin
    state.documents += 1
    dao.documents.add(
        Document(
            event_id=at.id,
            id=state.documents,
            kind="loan" if event.kind == ["Loan"] else "treasury",
            proposal_id=event.id,
            caller=event.caller,
            ledger=at.ledger,
            tx_hash=at.tx_hash,
            attached_at=at.closed_at,
        )
    )
    dao.signal(event, "documents")
