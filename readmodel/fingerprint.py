"""Tells whether a build was filled by the code that is running now."""

import ast
import hashlib
import sys
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

_OURS = ("api", "indexer", "readmodel", "schema", "scripts")
_NOT_USERS = [Path(ast.__file__).resolve().parent, *(Path(__file__).resolve().parents[1] / each for each in _OURS)]


def fingerprint(parts: Sequence[Any], options: object) -> str:
    """Covers the files that define these functions and classes, and those of the same project that they import."""
    essences: dict[Path, str] = {}
    waiting = [_source_of(name) for name in dict.fromkeys(part.__module__ for part in parts)]
    while waiting:
        path, root = waiting.pop()
        if path not in essences:
            tree = ast.parse(path.read_bytes(), path)
            essences[path] = ascii((path.parts[len(root.parts) :], _essence(tree)))
            # The folder that a library is imported from holds every other library too.
            project = root if is_users(path) else path.parent
            waiting += ((each, root) for each in _imported(tree, path, root) if each.is_relative_to(project))
    names = [part.__qualname__ for part in parts]
    return hashlib.sha256(ascii((options, names, sorted(essences.values()))).encode()).hexdigest()


def is_users(path: Path) -> bool:
    """Whether it is a source file that is neither Python's, a library's nor ours."""
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return path.suffix == ".py" and not installed and not any(map(path.resolve().is_relative_to, _NOT_USERS))


def _source_of(module: str) -> tuple[Path, Path]:
    """Its file, and the folder that its name starts from."""
    path = Path(sys.modules[module].__file__ or "").absolute()
    return path, path.parents[module.count(".") + (path.stem == "__init__")]


def _imported(tree: ast.AST, path: Path, root: Path) -> Iterator[Path]:
    """Found on disk, so that an import inside a handler counts before it has run."""
    for node in ast.walk(tree):
        names: list[Path] = []
        if isinstance(node, ast.Import):
            # `import a.b` gives the use of `a` too.
            names = [root / each for alias in node.names for each in accumulate(alias.name.split("."), "{}/{}".format)]
        elif isinstance(node, ast.ImportFrom):
            parent = (path.parents[node.level - 1] if node.level else root).joinpath(*(node.module or "").split("."))
            names = [parent, *(parent / alias.name for alias in node.names)]
        for name in names:
            yield from [each for each in (name / "__init__.py", name.with_suffix(".py")) if each.is_file()][:1]


def _essence(node: object) -> object:
    """A syntax tree without its empty fields, which are what one version of Python adds to another's."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.JoinedStr):  # some versions of Python leave empty text between the parts
        return "f", [each for each in map(_essence, node.values) if each != ""]
    if isinstance(node, ast.AST):
        fields = [(name, _essence(value)) for name, value in ast.iter_fields(node) if value not in (None, [])]
        return type(node).__name__, fields
    if isinstance(node, list):
        return [_essence(each) for each in node if not _is_inert(each)]
    return node


def _is_inert(node: object) -> bool:
    """A docstring, or a coroutine, such as a route: a handler cannot await one."""
    return isinstance(node, ast.AsyncFunctionDef) or (isinstance(node, ast.Expr) and type(node.value) is ast.Constant)
