"""What to index, as the operator wrote it."""

from collections.abc import Sequence

from ledgerfold.indexer.coverage import ALL
from ledgerfold.readmodel import Projection
from ledgerfold.readmodel.dao import dao
from ledgerfold.readmodel.token import token
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.files import PROJECT_FILE, read_watch_entries
from ledgerfold.scripts.forms import CONTRACT, Form
from ledgerfold.scripts.settings import Settings

PROJECTIONS = {each.name: each for each in [token, dao]}

TARGET = Form(f"{ALL}, or {CONTRACT.expected}", lambda text: ALL if text.lower() == ALL else CONTRACT.parse(text))


def projection_named(name: str, source: str) -> Projection:
    if projection := PROJECTIONS.get(name.strip().lower()):
        return projection
    raise LedgerfoldError(f"{source} names the unknown projection {name!r}. Expected one of: {', '.join(PROJECTIONS)}.")


def watch_list(options: Sequence[str], settings: Settings) -> dict[str, list[str]]:
    """Projection names by contract. Any `--watch` replaces the other sources, which add up."""
    in_file = read_watch_entries()
    daos = settings.contract_ids or filter(None, [settings.contract_id])
    variable = "CONTRACT_IDS" if settings.contract_ids else "CONTRACT_ID"
    entries = [("--watch", entry) for entry in options] or [
        *((f"watch in {PROJECT_FILE}", entry) for entry in in_file),
        *((f"{variable}, which means C…=dao,", f"{each}=dao") for each in daos),
    ]
    wanted: dict[str, list[str]] = {}
    for source, entry in entries:
        target, bound, name = entry.partition("=")
        names = wanted.setdefault(TARGET.read(source, target), [])
        if bound and (name := projection_named(name, source).name) not in names:
            names.append(name)
    return wanted
