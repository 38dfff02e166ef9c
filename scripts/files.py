"""The two optional files in the working directory."""

import difflib
import io
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from ledgerfold.schema.errors import LedgerfoldError

DOTENV, PROJECT_FILE = ".env", "ledgerfold.toml"
_PROJECT_KEYS = ["modules", "watch", "settings", "markets", "webhooks"]


def read_dotenv() -> dict[str, str]:
    """Values are literal, so a `$` in a password survives. Other programs' variables may share the file."""
    values = {}
    for name, value, original, failed in parse_stream(io.StringIO(_read(DOTENV))):
        if name is None and not failed:
            continue
        blank_lines = original.string.removesuffix(original.string.lstrip()).count("\n")
        line = f"Line {original.line + blank_lines} of {DOTENV}"  # never its text, which may be a secret
        if name is None or value is None or not re.fullmatch(r"[\w.-]+", name):
            raise LedgerfoldError(f"{line} cannot be read. Expected NAME=value, with any quote closed.")
        values[name] = value
    return values


def read_variables() -> dict[str, str]:
    """From the environment, then `.env`. A blank one is not set."""
    return {name: value for source in (read_dotenv(), os.environ) for name, value in source.items() if value.strip()}


def read_watch_entries() -> list[str]:
    entries = _read_project().get("watch", [])
    if not (isinstance(entries, list) and all(isinstance(entry, str) for entry in entries)):
        raise LedgerfoldError(f'watch in {PROJECT_FILE} is not a list of strings. Expected watch = ["C…=token"].')
    return entries


def read_module_names() -> list[str]:
    names = _read_project().get("modules", [])
    expected = 'Expected modules = ["pools"] for a file pools.py beside it.'
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise LedgerfoldError(f"modules in {PROJECT_FILE} is not a list of strings. {expected}")
    for name in (names := [name.strip() for name in names]):
        if name.endswith(".py") or not all(map(str.isidentifier, name.split("."))):
            raise LedgerfoldError(f"modules in {PROJECT_FILE} has {name!r}, which is no module's name. {expected}")
    return names


def read_settings_tables() -> dict[str, dict[str, Any]]:
    tables = _read_project().get("settings", {})
    if not (isinstance(tables, dict) and all(isinstance(table, dict) for table in tables.values())):
        raise LedgerfoldError(f"settings in {PROJECT_FILE} names no contract. Expected a table such as [settings.C…].")
    return tables


def read_market_entries() -> list[object]:
    entries = _read_project().get("markets", [])
    if not isinstance(entries, list):
        raise LedgerfoldError(f"markets in {PROJECT_FILE} is not a list. Expected a [[markets]] table for each.")
    return entries


def read_webhook_entries() -> list[dict[str, object]]:
    entries = _read_project().get("webhooks", [])
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise LedgerfoldError(f"webhooks in {PROJECT_FILE} is not a list. Expected a [[webhooks]] table for each.")
    return entries


def refuse_unknown_keys(table: Mapping[str, object], known: Collection[str], source: str) -> None:
    for key in table:
        if key not in known:
            nearest = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)
            advice = f"The nearest known one is {nearest[0]!r}." if nearest else "Its projections take no settings."
            raise LedgerfoldError(f"{source} has the unknown key {key!r}. {advice}")


def _read_project() -> dict[str, Any]:
    try:
        project = tomllib.loads(_read(PROJECT_FILE))
    except tomllib.TOMLDecodeError as error:
        advice = 'Correct that line. Text needs straight quotes, as in watch = ["C…=token"].'
        raise LedgerfoldError(f"{PROJECT_FILE} is not valid TOML: {error}. {advice}") from None
    refuse_unknown_keys(project, _PROJECT_KEYS, PROJECT_FILE)
    return project


def _read(name: str) -> str:
    try:
        return Path(name).read_text("utf-8-sig")
    except (FileNotFoundError, IsADirectoryError):  # `.env` is also a common name for a virtual environment
        return ""
    except UnicodeDecodeError:
        raise LedgerfoldError(f"{name} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise LedgerfoldError(f"{name} cannot be read: {error.strerror}.") from None
