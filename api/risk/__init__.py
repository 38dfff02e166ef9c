"""The risk registry's routes."""

from ledgerfold.api.risk import cron, protocols

HANDLERS = [*protocols.HANDLERS, *cron.HANDLERS]
OPERATIONS = [*protocols.OPERATIONS, *cron.OPERATIONS]
DIALECTS = [protocols.DIALECT, cron.DIALECT]
