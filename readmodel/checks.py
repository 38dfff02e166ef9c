"""Self-checks: where a contract publishes a value that the fold also works out, the two must agree."""

from ledgerfold.readmodel.declarations import Number
from ledgerfold.readmodel.events import Event
from ledgerfold.readmodel.rows import Rows
from ledgerfold.readmodel.tables import Row, table


@table("failed_checks", key="name")
class FailedCheck(Row):
    """How often one check has failed, and its latest failure. The status shows these rows."""

    name: str
    count: Number = 0
    event_id: str = ""
    ours: str = ""
    published: str = ""


def check(failed: Rows[FailedCheck], event: Event, name: str, ours: object, published: object) -> bool:
    if ours == published:
        return True
    failure = failed[name]
    failure.count += 1
    failure.event_id, failure.ours, failure.published = event.origin.id, str(ours), str(published)
    return False
