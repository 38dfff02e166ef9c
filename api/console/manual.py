"""The manual: its Markdown as pages, and its other files as they are. All is served, so that every link arrives."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple

from litestar import Response, get
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from markupsafe import Markup
from mdit_py_plugins.anchors import anchors_plugin

from ledgerfold.api.backend import HttpRequest
from ledgerfold.api.console.assets import walk
from ledgerfold.api.console.pages import render

_MOVED = {"methodology.md": "/methodology", "registry-api.md": "/docs/api", "api.md": "/docs/indexer-api"}
_FILES = dict(walk(files("ledgerfold.docs")))
_PATHS = {name: _MOVED.get(name, f"/docs/{name.removesuffix('.md')}") for name in _FILES}
_MEDIA_TYPES = {".json": "application/json", ".png": "image/png"}  # any other is shown as text, so no example runs
_NAMES = {path: name for name, path in _PATHS.items()}
_API_PAGES = {
    "registry-api.md": "Registry",
    "api.md": "Events and models",
    "dao-api.md": "DAO",
    "archive-api.md": "Archive",
}


class Document(NamedTuple):
    title: str
    sections: dict[str, str]  # headings, by anchor
    html: Markup


@get(list(_NAMES))
async def page(request: HttpRequest) -> Response[str] | Response[bytes]:
    name = _NAMES[request.scope["path"]]
    if (suffix := PurePath(name).suffix) != ".md":
        return Response(_FILES[name].read_bytes(), media_type=_MEDIA_TYPES.get(suffix, "text/plain"))
    siblings = {_PATHS[each]: label for each, label in _API_PAGES.items()} if name in _API_PAGES else {}
    return render(request, "manual.html", document=document(name), siblings=siblings)


@cache
def document(name: str) -> Document:
    tokens = _MARKDOWN.parse(_FILES[name].read_text(encoding="utf-8"))
    headings = [(token, tokens[at + 1].content) for at, token in enumerate(tokens) if token.type == "heading_open"]
    sections = {str(token.attrs["id"]): text.replace("`", "") for token, text in headings if token.tag == "h2"}
    return Document(headings[0][1], sections, Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})))


class _Renderer(RendererHTML):
    """markdown-it calls the method that is named for a token's type."""

    def link_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        link = tokens[idx]
        target, mark, anchor = str(link.attrs["href"]).partition("#")
        if target in _PATHS:
            link.attrs["href"] = _PATHS[target] + mark + anchor
        elif target.startswith("../"):
            del link.attrs["href"]  # a file of the repository, which the package does not hold
        elif target:
            link.attrs["rel"] = "noopener noreferrer nofollow"
        return self.renderToken(tokens, idx, options, env)

    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return ""  # the only one is of the console itself

    def table_open(self, *_: object) -> str:
        return '<div class="table" tabindex="0"><table>'

    def table_close(self, *_: object) -> str:
        return "</table></div>"

    def fence(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return Markup(
            '<div class="sample"><pre tabindex="0"><code>{0}</code></pre>'
            '<button type="button" class="copy" data-copy="{0}" aria-label="Copy the code"></button></div>'
        ).format(tokens[idx].content.rstrip("\n"))


_MARKDOWN = MarkdownIt("js-default", renderer_cls=_Renderer).use(
    anchors_plugin, min_level=2, max_level=4, permalink=True, permalinkSymbol="#"
)

HANDLERS = [page]
