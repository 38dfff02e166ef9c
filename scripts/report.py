"""The status, for a person."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ledgerfold.indexer.coverage import MARKETS
from ledgerfold.readmodel.problems import problems_of
from ledgerfold.readmodel.status import ContractStatus, DeploymentStatus, Gap, ProjectionStatus, Status

_UNLIMITED = 1000


def print_report(status: Status) -> None:
    # Reasons quote the node and the chain, so nothing in them is markup.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNLIMITED
    console.print(f"Network  {status.network or 'not seen yet'}")
    console.print(f"Worker   {'running' if status.worker_alive else 'not running'}")
    console.print(f"Ledger   {_shown(status.folded_ledger)} folded, of {_shown(status.latest_ledger)} on the node")
    if any(_rows(status)):
        console.print("", _table(status), sep="\n")
    for webhook in status.webhooks:
        sent = f"sent through ledger {_shown(webhook.to_ledger)}, {_shown(webhook.lag)} behind"
        console.print(f"Webhook  {webhook.name}: {sent}")
    console.print()
    problems = list(problems_of(status))
    for problem in problems:
        remedies = ". ".join(map(str, problem.remedies))
        console.print(Text.assemble(("Problem: ", "bold red"), problem.what, f"\n  {remedies}"), soft_wrap=True)
    if not problems:
        console.print("No problems.", style="green")


def _table(status: Status) -> Table:
    """On a narrow terminal the contract id gives way."""
    figures = Column("Ledgers", no_wrap=True), Column("Behind", no_wrap=True, justify="right")
    table = Table("Contract", *figures, "State", box=None, pad_edge=False)
    for row in _rows(status):
        table.add_row(*row)
    return table


def _rows(status: Status) -> Iterator[Sequence[str]]:
    """Each contract's log, and under it each projection that folds it."""
    for contract in status.contracts:
        yield contract.contract_id, *_extent(contract), _log_state(contract)
        yield from _folds(status, contract.contract_id)
    if observed := list(_folds(status, MARKETS)):
        yield MARKETS, "-", "-", "observations"
        yield from observed


def _folds(status: Status, contract: str) -> Iterator[Sequence[str]]:
    for projection, folded in status.folds_of(contract):
        yield f"  {projection.name}", *_extent(folded), _fold_state(projection, folded)


def _extent(of: ContractStatus | DeploymentStatus) -> tuple[str, str]:
    return "-" if of.to_ledger is None else f"{of.from_ledger}-{of.to_ledger}", _shown(of.lag)


def _shown(number: int | None) -> str:
    return "-" if number is None else str(number)


def _log_state(contract: ContractStatus) -> str:
    if contract.dropped:
        state = "dropped"
    elif contract.seconds_since_poll is None:
        state = "not polled yet"
    else:
        state = f"polled {contract.seconds_since_poll} s ago"
    if contract.children:
        state += f", {contract.children:,} {'child' if contract.children == 1 else 'children'}"
    return ", ".join([state, *map(_gap, contract.gaps)])


def _gap(gap: Gap) -> str:
    kind = "imported" if gap.imported else "accepted gap" if gap.accepted else "gap"
    return f"{kind} {gap.from_ledger}-{gap.to_ledger}"


def _fold_state(projection: ProjectionStatus, folded: DeploymentStatus) -> str:
    notes = ["not built yet" if projection.version is None else f"version {projection.version}"]
    if filling := projection.filling:
        notes.append(f"a rebuild is at {filling.done_ledgers / (filling.total_ledgers or 1):.0%}")
    if folded.quarantined:
        notes.append(f"{folded.quarantined:,} quarantined")
    if projection.error:
        notes.append("halted")
    return ", ".join(notes)
