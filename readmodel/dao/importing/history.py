"""Brings one deployment's events into the log."""

from collections.abc import Callable
from typing import NamedTuple

from ledgerfold.indexer import imported
from ledgerfold.indexer.coverage import Span, read_coverage
from ledgerfold.indexer.holes import lacking
from ledgerfold.indexer.imported import Imported
from ledgerfold.indexer.log import Log
from ledgerfold.readmodel.dao.importing.encoding import OldEvent, to_raw
from ledgerfold.readmodel.dao.importing.source import Deployment, Source, decoded
from ledgerfold.readmodel.projector import Progress


class Brought(NamedTuple):
    events: int  # those that were new
    unseen: list[Span]  # by either indexer, and now accepted as gaps


async def bring_events(
    source: Source, log: Log, deployment: Deployment, on_progress: Callable[[Progress], None]
) -> Brought:
    """Each batch commits with its coverage, which is all that a later run needs to carry on."""
    contract, coverage = deployment.contract, await read_coverage(log.database)
    # An earlier import shows that the source was already looking, although it had no event yet.
    earlier = [each.span.after for each in coverage.watches[contract].stretches if each.kind == "imported"]
    whole, new = Span(min([deployment.span.after, *earlier]), deployment.span.through), 0
    for after, through in lacking(coverage, contract, whole):
        async for texts in source.events(contract, Span(after, through)):
            batch = [Imported(to_raw(decoded(text, OldEvent, "events")), text) for text in texts]
            span = Span(after, after := batch[-1].event.id)
            new += await imported.append(log, contract, span, batch)
            before = whole.first_ledger - 1
            on_progress(Progress(new, 0, span.last_ledger - before, whole.last_ledger - before))
        await imported.append(log, contract, Span(after, through), [])
    return Brought(new, await imported.bridge(log, contract))
