"""What is wrong according to the status, and what resolves it. The command line and the console both show these."""

from collections.abc import Iterator
from typing import NamedTuple

from ledgerfold.indexer.coverage import MARKETS
from ledgerfold.readmodel.status import ProjectionStatus, Status


class Remedy(NamedTuple):
    advice: str
    command: str | None = None

    def __str__(self) -> str:
        return f"{self.advice}: {self.command}" if self.command else self.advice


class Problem:
    def __init__(self, what: str, *remedies: Remedy) -> None:
        self.what, self.remedies = what, remedies


def problems_of(status: Status) -> Iterator[Problem]:
    observes = any(folded.contract_id == MARKETS for each in status.projections for folded in each.deployments)
    if not status.polled and not observes:
        yield Problem("Nothing is watched.", Remedy("Name a contract", "ledgerfold run --watch C…=token"))
    elif not status.worker_alive:
        yield Problem("No worker is running, so nothing is being indexed.", Remedy("Start one", "ledgerfold run"))
    yield from _of_the_log(status)
    for webhook in status.webhooks:
        if webhook.error:
            yield Problem(
                f"The webhook {webhook.name} is failing. {webhook.error}",
                Remedy("A worker keeps trying, and skips nothing. Mend the receiver, or its entry in ledgerfold.toml."),
            )
    for projection in status.projections:
        yield from _of_a_projection(projection)


def _of_the_log(status: Status) -> Iterator[Problem]:
    if reorg := status.reorg:
        yield Problem(
            f"Indexing halted at ledger {reorg.ledger}, because the node's chain is not the one logged. {reorg.detail}",
            Remedy("To follow the new chain", "ledgerfold reorg recover"),
            Remedy("If the node was wrong", "ledgerfold reorg clear"),
        )
    for contract in status.polled:
        for gap in contract.open_gaps:
            yield Problem(
                f"{contract.contract_id} is stopped: the node no longer has ledgers {gap.from_ledger}-{gap.to_ledger}.",
                Remedy("Fill them from a data lake or an archive node", "ledgerfold backfill"),
                Remedy("Or go on without them", f"ledgerfold gap accept {contract.contract_id}"),
            )
    for error in dict.fromkeys(each.error for each in status.polled if each.error and not each.open_gaps):
        advice = "A worker keeps trying. If it lasts, correct SOROBAN_RPC_URL or STELLAR_RPC_HEADERS, then"
        yield Problem(f"The RPC is failing: {error}", Remedy(advice, "ledgerfold run"))


def _of_a_projection(projection: ProjectionStatus) -> Iterator[Problem]:
    name = projection.name
    if projection.error:
        yield Problem(
            f"{name} has halted. {projection.error}",
            Remedy("If it lasts once the cause is gone", f"ledgerfold reindex {name}"),
        )
    if projection.quarantined:
        advice = "The table ledgerfold.quarantine has each reason. Once the projection can fold them"
        yield Problem(
            f"{name} could not fold {projection.quarantined:,} of its events. They are in the log.",
            Remedy(advice, "ledgerfold replay-failed"),
        )
    for folded in projection.deployments:
        for check in folded.failed_checks:
            yield Problem(
                f"{name} failed its self-check {check.name} at {check.count:,} of the events of {folded.contract_id}. "
                f"At {check.event_id} it had {check.ours}, and the contract published {check.published}.",
                Remedy("Events may be missing, or a fold setting wrong. See the ledgers covered, and ledgerfold.toml."),
            )
