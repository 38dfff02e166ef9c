"""What to index, as the operator wrote it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TypeAlias

import msgspec

from ledgerfold.indexer.coverage import ALL
from ledgerfold.readmodel import Projection
from ledgerfold.readmodel.dao import dao
from ledgerfold.readmodel.risk.handlers import risk
from ledgerfold.readmodel.token import token
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.files import PROJECT_FILE, read_settings_tables, read_watch_entries, refuse_unknown_keys
from ledgerfold.scripts.forms import CONTRACT, Form
from ledgerfold.scripts.modules import declared
from ledgerfold.scripts.settings import Settings

FoldSettings: TypeAlias = Mapping[str, Mapping[str, str]]  # by contract

BUILT_IN = {each.name: each for each in [token, dao, risk]}


class _Projections(Mapping[str, Projection]):
    """The built-in ones and the user's, whose modules are imported at the first look."""

    def __getitem__(self, name: str) -> Projection:
        return _projections_in(Path.cwd())[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_projections_in(Path.cwd()))

    def __len__(self) -> int:
        return len(_projections_in(Path.cwd()))


@cache
def _projections_in(folder: Path) -> dict[str, Projection]:
    known = dict(BUILT_IN)
    for each in declared(Projection, folder):
        if (other := known.setdefault(each.name, each)) is not each:
            taken = "is built in" if each.name in BUILT_IN else f"is declared at {other.declared_at}"
            raise LedgerfoldError(f"{each.declared_at}: A projection named {each.name!r} {taken}. Rename this one.")
        if not each.handlers:
            raise LedgerfoldError(f"{each.declared_at}: {each.name!r} has no handler. Add one with its `on`.")
        if each.name not in BUILT_IN:
            _ = each.fingerprint  # now, before the files can come to differ from what was imported
    return known


PROJECTIONS = _Projections()

TARGET = Form(f"{ALL}, or {CONTRACT.expected}", lambda text: ALL if text.lower() == ALL else CONTRACT.parse(text))


def projection_named(name: str, source: str, known: Mapping[str, Projection] = PROJECTIONS) -> Projection:
    if projection := known.get(name.strip().lower()):
        return projection
    raise LedgerfoldError(f"{source} names the unknown projection {name!r}. Expected one of: {', '.join(known)}.")


def watch_list(options: Sequence[str], settings: Settings) -> dict[str, list[str]]:
    """Projection names by contract. Any `--watch` replaces the other sources, which add up."""
    in_file = read_watch_entries()
    variable = "CONTRACT_IDS" if settings.contract_ids else "CONTRACT_ID"
    entries = [("--watch", entry) for entry in options] or [
        *((f"watch in {PROJECT_FILE}", entry) for entry in in_file),
        *((f"{variable}, which means C…=dao,", f"{each}=dao") for each in settings.daos),
    ]
    for_contracts = {name: each for name, each in PROJECTIONS.items() if each is not risk}  # it folds observations
    wanted: dict[str, list[str]] = {}
    for source, entry in entries:
        target, bound, name = entry.partition("=")
        names = wanted.setdefault(TARGET.read(source, target), [])
        if bound and (name := projection_named(name, source, for_contracts).name) not in names:
            names.append(name)
    return wanted


def fold_settings(wanted: Mapping[str, Sequence[str]]) -> FoldSettings:
    """Each `[settings.C…]` table, checked by the projections of its contract."""
    given = {}
    for name, table in read_settings_tables().items():
        contract = TARGET.read(f"A name under settings in {PROJECT_FILE}", name)
        source = f"[settings.{contract}] in {PROJECT_FILE}"
        if contract not in wanted:
            raise LedgerfoldError(f"{source} is for a contract that is not listed. Watch it, or remove that table.")
        projections = [PROJECTIONS[each] for each in wanted[contract]]
        refuse_unknown_keys(table, [key for each in projections for key in each.settings.__struct_fields__], source)
        given[contract] = {key: str(value) for key, value in table.items()}
        for projection in projections:
            try:
                projection.settings_from(given[contract])
            except msgspec.ValidationError as mistake:
                raise LedgerfoldError(f"{source} has a value that {projection.name} cannot use: {mistake}.") from None
    return given
