"""Importing the modules that `ledgerfold.toml` names, so that a mistake in one points at the user's own line."""

import importlib
import sys
import traceback
from collections.abc import Sequence
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from ledgerfold.readmodel.fingerprint import is_users
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.files import PROJECT_FILE, read_module_names

T = TypeVar("T")


def declared(kind: type[T], folder: Path) -> list[T]:
    """Each of this kind that stands at the top level of one of the modules."""
    modules = _imported(folder, tuple(read_module_names()))
    return list(dict.fromkeys(each for module in modules for each in vars(module).values() if isinstance(each, kind)))


@cache
def _imported(folder: Path, names: Sequence[str]) -> list[ModuleType]:
    if names:
        sys.path.append(str(folder))  # last, so that a file there never hides a library that is loaded later
        sys.dont_write_bytecode = True  # it is dated to the second, so a quick second save could run the first's code
    return [_import(folder, name) for name in names]


def _import(folder: Path, name: str) -> ModuleType:
    top = name.partition(".")[0]
    own = PathFinder.find_spec(top, [str(folder)])
    try:
        if own and own.origin and getattr(importlib.import_module(top), "__file__", None) != own.origin:
            raise LedgerfoldError(f"Python or a library already has a module named {top!r}. Rename yours.")
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise LedgerfoldError(_mistake(error, name)) from None


def _mistake(error: BaseException, name: str) -> str:
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    what = str(error) if isinstance(error, LedgerfoldError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
        what = f"{type(error).__name__}: {error.msg}"
    for file, line in reversed(places):
        if is_users(Path(file)):
            return what if what.startswith(f"{file}:") else f"{file}:{line}: {what}"
    if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
        what = f"There is no {name.replace('.', '/')}.py beside that file."
    return f"modules in {PROJECT_FILE} names {name!r}, which cannot be imported. {what}"
