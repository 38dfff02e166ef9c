"""Tells whether a build was filled by the code that is running now."""

import ast
import hashlib
import inspect
import sys
from collections.abc import Iterator, Sequence
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

_OURS = ("api", "indexer", "readmodel", "schema", "scripts")
_NOT_USERS = [Path(ast.__file__).resolve().parent, *(Path(__file__).resolve().parents[1] / each for each in _OURS)]


def fingerprint(parts: Sequence[Any], options: object) -> str:
    """Covers the modules that define these functions and classes, and those that they import from their own folder.

    Comments and layout do not count.
    """
    sources: dict[str, str] = {}
    waiting = [sys.modules[part.__module__] for part in parts]
    while waiting:
        module = waiting.pop()
        if module.__name__ not in sources:
            tree = ast.parse(inspect.getsource(module) if _path_of(module).stat().st_size else "")
            sources[module.__name__] = ast.unparse(tree)
            waiting += (each for each in _imported(module, tree) if _is_beside(each, module))
    names = [part.__qualname__ for part in parts]
    return hashlib.sha256(repr((options, names, sorted(sources.values()))).encode()).hexdigest()


def _imported(module: ModuleType, tree: ast.AST) -> Iterator[ModuleType]:
    for node in ast.walk(tree):
        names: list[str] = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), module.__package__)
            names = [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
        yield from (sys.modules[name] for name in names if name in sys.modules)


def is_users(path: Path) -> bool:
    """Whether it is a source file that is neither Python's, a library's nor ours."""
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return path.suffix == ".py" and not installed and not any(map(path.resolve().is_relative_to, _NOT_USERS))


def _path_of(module: ModuleType) -> Path:
    return Path(getattr(module, "__file__", None) or "")


def _is_beside(other: ModuleType, module: ModuleType) -> bool:
    path, folder = _path_of(other), _path_of(module).parent
    return (
        path.suffix == ".py" and path.is_relative_to(folder) and "site-packages" not in path.relative_to(folder).parts
    )
