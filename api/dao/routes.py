"""Every DAO route. They are not gathered in an `__init__`, because what they import needs parts of those packages."""

from ledgerfold.api.dao import stream
from ledgerfold.api.dao.reads import events, history, loans, members, proposals, stats
from ledgerfold.api.dao.users import challenge, failures, notifications, oversight

READS = (members, proposals, loans, events, history, stats)
_SUBJECTS = (*READS, challenge, notifications, failures, oversight, stream)

HANDLERS = [handler for subject in _SUBJECTS for handler in subject.HANDLERS]
OPERATIONS = [operation for subject in _SUBJECTS for operation in subject.OPERATIONS]
