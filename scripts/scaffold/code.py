"""Pieces of Python source, laid out as a formatter would."""

import ast
import re
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

WIDTH = 88
INDENT = "    "


class Brackets(NamedTuple):
    opening: str
    items: Sequence["Code"]
    closing: str = ")"


Code: TypeAlias = str | Brackets


def after(text: str, code: Code) -> Code:
    return text + code if isinstance(code, str) else code._replace(opening=text + code.opening)


def flat(code: Code) -> str:
    return code if isinstance(code, str) else code.opening + ", ".join(map(flat, code.items)) + code.closing


def laid_out(code: Code, depth: int = 0, end: str = "") -> str:
    """On one line if it fits, else with each item on its own."""
    margin = INDENT * depth
    line = margin + flat(code) + end
    if isinstance(code, str) or not code.items or len(line) <= WIDTH:
        return line
    items = [laid_out(each, depth + 1, ",") for each in code.items]
    return "\n".join([margin + code.opening, *items, margin + code.closing.removeprefix(",") + end])


def literal(text: str) -> str:
    return ascii(text) if re.search("['\"]", text) else f'"{ascii(text)[1:-1]}"'


def docstring(text: str) -> list[str]:
    """Its first paragraph as one indented line, if it has any words. Nothing in it can end the string."""
    plain = re.sub(r"[^ -~]|[\\#]", " ", text.strip().partition("\n\n")[0]).replace('"', "'")
    line = textwrap.shorten(plain, WIDTH - 10, placeholder=" ...")
    return [f'{INDENT}"""{line}"""'] if re.search(r"\w", line) else []


def imports(source: str, *groups: Mapping[str, Collection[str]]) -> str:
    """The imports that `source` needs, from groups of modules and the names that each has."""
    used = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    blocks = (
        [_import(module, used.intersection(names)) for module, names in group.items() if not used.isdisjoint(names)]
        for group in groups
    )
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _import(module: str, names: Iterable[str]) -> str:
    ordered = sorted(names, key=_import_order)
    line = f"from {module} import {', '.join(ordered)}"
    return (
        line if len(line) <= WIDTH else "\n".join([f"from {module} import (", *(f"{INDENT}{n}," for n in ordered), ")"])
    )


def _import_order(name: str) -> tuple[int, str, str]:
    """As isort has it: constants, classes and then the rest, with numbers by their value."""
    group = 0 if name.isupper() and len(name) > 1 else 1 if name[0].isupper() else 2
    return group, re.sub("[0-9]+", lambda digits: _sortable(digits[0]), name.lower()), name


def _sortable(digits: str) -> str:
    """Those with a leading zero sort first, as the digits of a fraction do."""
    return f"{digits} " if digits.startswith("0") else f"9{digits:0>40}"
