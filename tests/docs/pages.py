"""The README, the changelog and the manual, parsed."""

from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{each.name}" for each in ROOT.glob("docs/*.md"))]


@cache
def tokens(page):
    """Every token, with those inside a line after their parent."""
    parsed = MarkdownIt("js-default").use(anchors_plugin, max_level=6).parse((ROOT / page).read_text(encoding="utf-8"))
    return [each for token in parsed for each in (token, *(token.children or ()))]


def blocks(page, language):
    return [each.content for each in tokens(page) if each.type == "fence" and each.info == language]


def block(page, language, holding=""):
    [found] = [each for each in blocks(page, language) if holding in each]
    return found
