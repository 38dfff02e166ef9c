"""Writes the reference from the code. Run it with `make docs`."""

import ast
import inspect
import json
import re
import textwrap
from collections import defaultdict
from itertools import pairwise

import click

from ledgerfold.api.routes.models import OWN_PARAMETERS
from ledgerfold.scripts.commands import ledgerfold
from ledgerfold.scripts.settings import Settings
from tests.docs.pages import ROOT
from tests.processes import Commands

MODELS = "/api/v1/models/"
NOTICE = "`make docs` writes this page from the code."


def generated():
    """Each file's text, by its path."""
    document = served_document()
    return {
        ".env.example": env_example(),
        "docs/settings.md": settings_page(),
        "docs/commands.md": commands_page(),
        "docs/openapi.json": json.dumps(document, indent=1, ensure_ascii=False) + "\n",
        "docs/routes.md": routes_page(document),
    }


def page(*parts):
    return "\n\n".join(filter(None, parts)) + "\n"


def table(header, rows):
    """It leaves out a column that has nothing in it."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    lines = ["".join(f" {cell} |" if cell else " |" for cell in row) for row in zip(*columns, strict=True)]
    return "\n".join(f"|{line}" for line in (lines[0], "---|" * len(columns), *lines[1:])) if lines else ""


def code(text):
    """For a cell, where a bar must be escaped."""
    return f"`{text}`".replace("|", r"\|") if text else ""


def names(texts):
    return ", ".join(map(code, texts))


def one_line(text):
    return " ".join(text.split())


def setting_groups():
    """A title, an introduction, and each setting's variable, default, form and meaning."""
    for group in Settings.__bases__:
        [source] = ast.parse(inspect.getsource(group)).body
        settings = []
        for declaration, docstring in pairwise([*source.body, None]):
            if isinstance(declaration, ast.AnnAssign):
                name = declaration.target.id
                assert isinstance(docstring, ast.Expr), f"Say what {name} means, in a docstring under it."
                given = group.__dataclass_fields__[name].metadata
                settings.append((name.upper(), given["default"], given["form"], one_line(docstring.value.value)))
        title, _, introduction = inspect.getdoc(group).partition("\n\n")
        yield title, introduction, settings


def settings_page():
    def accepted(form):
        return re.sub(r"a whole number from (\d+ to \d+), in digits alone", r"\1", form.expected).replace(
            "a list with commas between its entries", "a comma list"
        )

    parts = ["# Settings", f"{NOTICE} [Operations](operations.md#settings) says how they are read and checked."]
    for title, introduction, settings in setting_groups():
        rows = [(code(name), code(default), meaning, accepted(form)) for name, default, form, meaning in settings]
        parts += [f"## {title}", introduction, table(("Variable", "Default", "Meaning", "Accepts"), rows)]
    return page(*parts)


def env_example():
    def comment(markdown):
        text = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", one_line(markdown)).replace("`", "")
        return textwrap.wrap(text, 118, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)

    parts = [
        "# Copy this to .env in the folder where you run Ledgerfold. The environment wins over it; empty means unset.\n"
        '# Each value shown is the default. Values are literal: a $ is never expanded. Quote one that holds " #".\n'
        "# docs/settings.md has the form of each value. `make docs` writes both from the code."
    ]
    for title, introduction, settings in setting_groups():
        parts.append("\n".join([f"# --- {title}", *comment(introduction)]))
        parts += ["\n".join([*comment(meaning), f"# {name}={default}"]) for name, default, _, meaning in settings]
    return page(*parts)


def commands_in(group, parent=None):
    context = click.Context(group, parent, group.name)
    for command in group.commands.values():
        if isinstance(command, click.Group):
            yield from commands_in(command, context)
        else:
            yield click.Context(command, context, command.name)


def commands_page():
    parts = ["# Commands", f"{NOTICE} [Operations](operations.md#commands) has what holds for all of them."]
    for context in commands_in(ledgerfold):
        command = context.command
        options = [each.get_help_record(context) for each in command.params if isinstance(each, click.Option)]
        parts += [
            f"## {context.command_path.removeprefix('ledgerfold ')}",
            code(" ".join([context.command_path, *command.collect_usage_pieces(context)[1:]])),
            inspect.cleandoc(command.help),
            table(("Option", "Meaning"), [(code(name), one_line(meaning)) for name, meaning in options]),
        ]
    return page(*parts)


def served_document():
    """The API serves it while its database is away."""
    with Commands() as commands:
        serving = commands.start("api", DATABASE_URL=f"postgresql://127.0.0.1:{commands.refused_port}/absent")
        return serving.until(lambda: commands.get("/docs/json"))


def shape_of(schema):
    match schema:
        case {"$ref": reference}:
            return reference.rpartition("/")[2]
        case {"anyOf": choices} | {"oneOf": choices}:
            return " or ".join(dict.fromkeys(map(shape_of, choices)))
        case {"type": "array", "items": dict(items)}:
            return f"[{shape_of(items)}]"
    return schema.get("type", "any")


def body_of(content):
    [(media_type, described)] = content["content"].items()
    return shape_of(described["schema"]) if media_type == "application/json" else media_type


def route_row(method, path, operation):
    given = [each for each in operation["parameters"] if each["in"] != "path" and each["name"] != "minLedger"]
    takes = [code(each["name"]) + (" (required)" if each["required"] else "") for each in given]
    if "requestBody" in operation:
        takes.append(f"a body of {code(body_of(operation['requestBody']))}")
    needs = [
        " ".join([kind, *map(code, scopes)]) for each in operation.get("security", []) for kind, scopes in each.items()
    ]
    bodies = {status: body_of(each) for status, each in operation["responses"].items()}
    answers = [code(bodies.pop("200"))]
    usual = {bodies["default"], "NotReached"}
    answers += [
        f"{status}: {code(' or '.join(own))}"
        for status, body in bodies.items()
        if (own := [each for each in body.split(" or ") if each not in usual])
    ]
    return (
        code(f"{method.upper()} {path}"),
        operation["summary"],
        ", ".join(takes),
        ", ".join(needs),
        "; ".join(answers),
    )


def model_row(path, document):
    """`path` is that of one row."""
    listing = path.partition("/{")[0]
    taken = (each["name"] for each in document["paths"][listing]["get"]["parameters"])
    columns = document["components"]["schemas"][listing.removeprefix(MODELS).replace("/", ".")]["properties"]
    filters = [each for each in taken if each in columns and each not in OWN_PARAMETERS]
    return code(path.removeprefix(MODELS)), names(filters), ", ".join(columns)


def routes_page(document):
    tags, models = defaultdict(list), []
    for path, methods in document["paths"].items():
        if not path.startswith(MODELS):
            for method, operation in methods.items():
                tags[operation["tags"][0]].append(route_row(method, path, operation))
        elif "{" in path:
            models.append(model_row(path, document))
    schemes, schemas = document["components"]["securitySchemes"], document["components"]["schemas"]
    parts = [
        "# Routes",
        f"{NOTICE} [openapi.json](openapi.json) adds each parameter's rule and each\n"
        "field's type. A running server shows it at `/docs`, with your own projections. Every `GET` also takes\n"
        "[`minLedger`](api.md#reading-your-own-write), and any route may answer with an [error](api.md#errors).",
        document["info"]["description"],
        table(("Needs", "Means"), [(name, each["description"]) for name, each in schemes.items()]),
    ]
    for tag, rows in tags.items():
        parts += [f"## {tag}", table(("Route", "Does", "Takes", "Needs", "Answer"), rows)]
    shapes = [
        (code(name), ", ".join(each["properties"]))
        for name, each in sorted(schemas.items())
        if "." not in name and "properties" in each
    ]
    return page(
        *parts,
        "## Read models",
        f"Each is a `GET` under `{MODELS}`: [one row](api.md#read-models) with its key, or a page without.\n"
        f"A page takes its filters, and {names(OWN_PARAMETERS)}.",
        table(("Row", "Filters", "Columns"), models),
        "## Shapes",
        table(("Shape", "Fields"), shapes),
    )


if __name__ == "__main__":
    for name, text in generated().items():
        (ROOT / name).write_text(text, encoding="utf-8")
