"""What anyone may read about a DAO: its members, proposals, loans, history and totals."""

from ledgerfold.api.dao.reads import events, history, loans, members, proposals, stats

_SUBJECTS = (members, proposals, loans, events, history, stats)

HANDLERS = [handler for subject in _SUBJECTS for handler in subject.HANDLERS]
OPERATIONS = [operation for subject in _SUBJECTS for operation in subject.OPERATIONS]
