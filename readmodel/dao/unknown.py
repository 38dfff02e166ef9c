"""Events that no generation is known to publish."""

from ledgerfold.indexer.stellar.values import DecodeError, to_python
from ledgerfold.readmodel.dao.events import Unknown
from ledgerfold.readmodel.dao.model import Dao, projection
from ledgerfold.readmodel.dao.tables import UndecodableEvent


@projection.on
def passed_over(event: Unknown, dao: Dao) -> None:
    """Notes those that do not decode, so that listing them needs no scan of the log."""
    try:
        for xdr in (*event.origin.topics, event.origin.value):
            to_python(xdr)
    except DecodeError:
        dao.undecodable.add(UndecodableEvent(event.origin.id))
