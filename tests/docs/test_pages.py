"""Whatever a page names exists."""

import ast
import json
import os
import re
import subprocess
import tomllib

import click
import pytest

from ledgerfold.scripts.commands import ledgerfold
from tests.docs.pages import PAGES, ROOT, blocks, tokens

FOLDERS = ("api", "docs", "indexer", "readmodel", "schema", "scripts", "tests", ".ci", ".github")
SOURCE = [f"/{path.relative_to(ROOT)}" for folder in FOLDERS for path in (ROOT / folder).rglob("*")]
USERS_FILES = {"amm.py", "contract.py", "test_contract.py", "supply.py", "index.html"}
TARGETS = re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text())
PARSERS = {
    "sh": lambda text: subprocess.run(["bash", "-n"], input=text.encode(), check=True),
    "python": ast.parse,
    "toml": tomllib.loads,
    "json": json.loads,
}

each_page = pytest.mark.parametrize("page", PAGES)


def spans(page):
    return [each.content for each in tokens(page) if each.type == "code_inline"]


def links(page):
    """Each relative one, as a path from the root and an anchor."""
    for token in tokens(page):
        if (target := token.attrs.get("href") or token.attrs.get("src")) and "://" not in target:
            path, _, anchor = target.partition("#")
            yield os.path.normpath(f"{page}/../{path}") if path else page, anchor


def calls(page, program):
    """The arguments of each, in the text and in shell blocks."""
    for text in spans(page) + blocks(page, "sh"):
        for line in re.findall(rf"(?m)(?:^|[|&;(]) *(?:\w+=\S* +)*{program} ([^|&;#)\n]*)", text):
            yield line.split()


def is_understood(words):
    command = ledgerfold
    while isinstance(command, click.Group) and words and re.match("[a-z]", words[0]):
        if not (command := command.commands.get(words[0])):
            return False
        words = words[1:]
    known = {"--help", *(name for each in command.params for name in each.opts)}
    return (
        command.context_settings.get("ignore_unknown_options")
        or set(re.findall(r"(?<![\w-])--[\w-]+", " ".join(words))) <= known
    )


@each_page
def test_links_arrive(page):
    def arrives(path, anchor):
        return (ROOT / path).exists() and (not anchor or anchor in (each.attrs.get("id") for each in tokens(path)))

    assert [link for link in links(page) if not arrives(*link)] == []


@each_page
def test_commands_options_and_targets_exist(page):
    unprefixed = [words for words in map(str.split, spans(page)) if words[1:] and words[0] in ledgerfold.commands]
    assert [words for words in (*calls(page, "ledgerfold"), *unprefixed) if not is_understood(words)] == []
    assert [target for target, *_ in calls(page, "make") if target not in TARGETS] == []


@each_page
def test_source_paths_exist(page):
    named = [each for each in spans(page) if re.fullmatch(r"[\w.-]+(/[\w.-]*)*", each)]
    from_root = [each for each in named if "/" in each and each.partition("/")[0] in FOLDERS]
    assert [each for each in from_root if not (ROOT / each).exists()] == []
    files = {each for each in named if re.search(r"\w\.(py|html)$", each)} - USERS_FILES
    assert [each for each in files if not any(path.endswith(f"/{each}") for path in SOURCE)] == []


@each_page
def test_blocks_parse(page):
    for language, parse in PARSERS.items():
        for text in blocks(page, language):
            parse(text)


def test_each_page_with_examples_is_read_by_a_test():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/*.py"))
    with_examples = [page for page in PAGES if any(blocks(page, each) for each in ("sh", "python", "sql", "html"))]
    assert [page for page in with_examples if not re.search(f"[/'\"]{os.path.basename(page)}['\"]", tests)] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {path for path, _ in links("README.md")} == {"README.md"}
