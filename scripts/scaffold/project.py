"""The files of a new project, and putting them on disk."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.readmodel.testing import fold
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.files import PROJECT_FILE
from ledgerfold.scripts.scaffold.example import example_source
from ledgerfold.scripts.scaffold.inferred import inferred_shapes
from ledgerfold.scripts.scaffold.module import module_source
from ledgerfold.scripts.scaffold.naming import Model, named
from ledgerfold.scripts.scaffold.sampling import Sample
from ledgerfold.scripts.scaffold.shapes import Shape

_LONGEST_EXAMPLE = 2000  # bytes of XDR
_PYTEST_READS = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
_PYTEST_SETTINGS = """\
[pytest]
# For Ledgerfold's async fixtures. The last line is for when pytest-asyncio is not installed.
asyncio_mode = auto
asyncio_default_fixture_loop_scope = function
filterwarnings = ignore:Unknown config option. asyncio_
"""


class Project(NamedTuple):
    files: dict[str, str]
    projection: str
    tables: Sequence[str] = ()
    notes: Sequence[str] = ()  # what the user should know of how it was made


def asset_project(contract: str) -> Project:
    note = "This is a Stellar asset, so the built-in projection `token` folds it."
    return Project({PROJECT_FILE: f'watch = ["{contract}=token"]\n'}, "token", notes=[note])


def project_for(name: str, contract: str | None, declared: Sequence[Shape], samples: Sequence[Sample]) -> Project:
    """A spec is not enforced, so the samples that it does not account for get shapes of their own."""
    model = named(_in_order(declared))
    tables = _tables_of(name, model, samples)
    unexplained = [each for each in samples if each.raw.id not in tables]
    inferred = inferred_shapes(unexplained)
    if inferred:
        model = named(_in_order([*declared, *inferred]))
        tables = _tables_of(name, model, samples)
    examples: dict[str, RawEvent] = {}
    for raw in sorted((each.raw for each in samples), key=_size):
        if raw.id in tables and _size(raw) <= _LONGEST_EXAMPLE:
            examples.setdefault(tables[raw.id], raw)
    watch = f'watch = ["{contract}={name}"]' if contract else f'watch = []  # such as ["C...={name}"]'
    files = {
        PROJECT_FILE: f'modules = ["{name}"]\n{watch}\n',
        f"{name}.py": module_source(name, model),
        f"test_{name}.py": example_source(name, model, examples),
    }
    notes = [_account(len(declared), len(inferred), len(samples), len(unexplained))]
    return Project(files, name, [*(each.table for each in model.events), "other_events"], notes)


def _size(event: RawEvent) -> int:
    return sum(map(len, (*event.topics, event.value)))


def _in_order(shapes: Sequence[Shape]) -> list[Shape]:
    """The first that fits is folded, and further data is passed over, so under one prefix the fullest goes first."""
    prefixes = list(dict.fromkeys(shape.prefix for shape in shapes))
    return sorted(shapes, key=lambda shape: (prefixes.index(shape.prefix), -len(shape.data)))


def _tables_of(name: str, model: Model, samples: Sequence[Sample]) -> dict[str, str]:
    """The table that each sample lands in, by its id. The module itself is run, so the engine is the judge."""
    module: dict[str, Any] = {"__name__": __name__}
    exec(compile(module_source(name, model), f"{name}.py", "exec"), module)
    events = sorted({each.raw.id: each.raw for each in samples}.values(), key=lambda raw: raw.id)
    folded = fold(module["projection"], events, strict=False)
    return {row.event_id: each.table for each in model.events for row in folded.rows(module[each.row])}


def _account(declared: int, inferred: int, sampled: int, unexplained: int) -> str:
    spec = f"The spec declares {_some(declared, 'event')}." if declared else "No events are declared."
    if inferred:
        among = f"{unexplained:,} of them fit no declaration, so " if declared else ""
        return (
            f"{spec} Sampled {_some(sampled, 'recent event')}; {among}inferred {_some(inferred, 'shape')} from them. "
            "Inferred names and types are guesses: check them."
        )
    if sampled:
        return f"{spec} Sampled {_some(sampled, 'recent event')}, and all fit."
    advice = "Every event goes to other_events until you declare it."
    return f"{spec} There were no recent events to {'check it against.' if declared else f'infer from. {advice}'}"


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def with_pytest_settings(project: Project, folder: Path) -> Project:
    """Unless it has no test, or the folder may have settings of its own, which ours would hide."""
    if not project.tables or any(os.path.lexists(folder / name) for name in _PYTEST_READS):
        return project
    return project._replace(files=project.files | {"pytest.ini": _PYTEST_SETTINGS})


def refuse_to_overwrite(folder: Path, names: Sequence[str]) -> None:
    if taken := [str(folder / name) for name in names if os.path.lexists(folder / name)]:
        raise LedgerfoldError(f"Nothing was written, because this exists: {', '.join(taken)}. Give another --dir.")


def write(folder: Path, files: Mapping[str, str]) -> None:
    """All of them, or none."""
    refuse_to_overwrite(folder, list(files))
    try:
        with ExitStack() as undo:
            for parent in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
                parent.mkdir()
                undo.callback(parent.rmdir)
            for name, text in files.items():
                with (folder / name).open("x", encoding="utf-8") as file:  # even one that has appeared since is safe
                    undo.callback((folder / name).unlink)
                    file.write(text)
            undo.pop_all()
    except OSError as error:
        raise LedgerfoldError(f"Cannot write to {folder}: {error.strerror}. Give another --dir.") from None
